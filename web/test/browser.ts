import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Finds a browser in a variable, or on the PATH under one of its names. */
function find(variable: string, names: string[]): string {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const candidates = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = process.env[variable] ?? candidates.find(existsSync);
  if (!found) throw new Error(`These tests need ${names[0]}: install it, or set ${variable} to its path.`);
  return found;
}

export const chromiumPath = () => find("CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]);
export const firefoxPath = () => find("FIREFOX", ["firefox-esr", "firefox"]);

/** Names under .test lead to this machine, and no other name leads anywhere. */
export const chromiumFlags = [
  "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-quic",
  "--no-proxy-server",
];
