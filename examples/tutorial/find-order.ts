import { ToolError, tool } from "vibe-sdk";
import { z } from "zod";

const orders = [{ id: "A-17", item: "Kettle", status: "delivered" }];

export const findOrder = tool({
  name: "find_order",
  description: "Look up an order by its id.",
  inputSchema: z.object({ id: z.string() }),
  execute({ id }) {
    const order = orders.find((each) => each.id === id);
    if (!order) throw new ToolError(`There is no order ${id}.`);
    return order;
  },
});
