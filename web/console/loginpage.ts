// What a person sees of logging in and out.
import { bridgeFlags } from "./commands.ts";
import { copyable, fill, h, setText } from "./dom.ts";
import { endRetiredPasses, replacePass } from "./login.ts";
import { confirmed } from "./slips.ts";

export const loginPage = (problem: string | undefined) =>
  h(
    "section",
    "card login",
    h("h1", "", "Log in to the console"),
    problem && h("p", { className: "notice bad", role: "alert" }, problem),
    h("p", "", "Open the link that bridge-server printed when it started. Each link works once; this prints another:"),
    copyable(`bridge-server login${bridgeFlags()}`),
    h(
      "p",
      "muted",
      "The link is for the token in ",
      h("code", "", "MCPBRIDGE_TOKEN"),
      ", or else for the bridge's own, which can add ",
      h("code", "", "--tenant"),
      ". The console never asks for a token.",
    ),
  );

export async function logOut(): Promise<void> {
  const consequence = "This holds for each tab of this browser. To come back, you will need a new link.";
  if (!(await confirmed({ question: "Log out?", consequence, verb: "Log out" }))) return;
  replacePass();
  await finishLogout();
}

/** Clears the page at once. It reloads only when the bridge has ended the pass, and so is known to be there. */
export async function finishLogout(): Promise<void> {
  const delay = h("p", { className: "notice warn", role: "alert" });
  fill(document.body, h("main", "", h("section", "card login", h("h1", "", "Logging out"), delay)));
  const why =
    "This browser has forgotten its pass, but the bridge cannot be reached to end it. " +
    "That is done as soon as the bridge is back, or when you next open the console.";
  await endRetiredPasses(() => setText(delay, why));
  location.reload();
}
