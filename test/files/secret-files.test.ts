import { join } from "node:path";
import { hostSandbox } from "vibe-sdk";
import { expect, test } from "vitest";
import { scratch } from "../support/scratch";
import { runCall } from "../support/tool-calls";
import { folder } from "./folder";

const SECRET = `.env .env.local prod.env .env.bak .Renviron .dev.vars.staging secrets/db_password.txt secrets/prod/token
  deploy/.secrets/stripe terraform.tfvars prod.auto.tfvars.json terraform.tfstate.backup service-account.json
  gcp/serviceAccountKey.json app-firebase-adminsdk-x1.json client_secret_12.apps.json AuthKey_AB12.p8 deploy_key
  github_ed25519 config/master.key tls.key.old kubeconfig.yaml .s3cfg .vault_pass .my.cnf auth.json wp-config.php
  android/key.properties local.settings.json .vscode/sftp.json app-secrets.yml secrets.prod.yaml DB_PASSWORD.TXT
  api_key.txt .streamlit/secrets.toml .m2/settings.xml`.split(/\s+/);

const ORDINARY = `.env.example .env.local.sample example.env terraform.tfvars.example secrets.example.json secrets.ts
  src/secrets/index.ts src/credentials/store.py secrets/README.md docs/secrets.md password.tsx environment.ts keys.ts
  id_rsa.pub certifi/cacert.pem locales/en/auth.json mail/reset-password.txt tokens.json tokenizer.json variables.tf
  k8s/serviceaccount.yaml package.json`.split(/\s+/);

const files = Object.fromEntries([...SECRET, ...ORDINARY].map((path) => [path, "needle"]));

test.each([
  ["read_file", (path) => ({ path })],
  ["bash", (path) => ({ command: `cat ${path}` })],
])("%s asks about the usual secret files, and about no ordinary one", { tags: "slow" }, async (tool, argumentsFor) => {
  const { call } = folder(files);
  const asking = [];
  for (const path of Object.keys(files)) {
    if ((await call(tool, argumentsFor(path), () => "deny")).asked.length > 0) asking.push(path);
  }
  expect(asking).toEqual(SECRET);
});

test("grep leaves out the same files", async () => {
  const { value } = await folder(files).call("grep", { pattern: "needle" });
  expect(value.matches.replaceAll(":1:needle", "").split("\n")).toEqual(ORDINARY.toSorted());
});

test("a project that is kept under a folder named secrets is read as any other", async () => {
  const root = join(scratch({ "secrets/app/notes.txt": "x" }), "secrets/app");
  expect((await runCall({ sandbox: hostSandbox({ root }) }, "read_file", { path: "notes.txt" })).asked).toEqual([]);
});
