export { meantName } from "../../support/matching.js";
