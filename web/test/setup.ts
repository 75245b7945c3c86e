import { execFileSync } from "node:child_process";
import { join } from "node:path";

export const root = join(import.meta.dirname, "../..");
export const bin = join(root, ".cache/web");

/** Builds the commands, and a certificate for the HTTPS pages. */
export default function setup(): void {
  const go = (cwd: string, ...args: string[]) =>
    execFileSync("go", args, { cwd, encoding: "utf8", stdio: "pipe" }).trim();
  go(root, "build", "-race", "-ldflags=-w", "-o", `${bin}/`, "./cmd/...", "./examples/board", "./examples/copilot");
  go(bin, "run", join(go(root, "env", "GOROOT"), "src/crypto/tls/generate_cert.go"), "--host", "app.test");
}
