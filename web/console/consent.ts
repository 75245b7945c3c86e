// The page on which a person approves an agent's OAuth login.
import { button, facts, fill, h, plural, setText } from "./dom.ts";
import { PASS_KEY } from "./login.ts";
import { loginPage } from "./loginpage.ts";
import { ask, LoggedOut } from "./manage.ts";
import { confirmed, ignoreRepeats } from "./slips.ts";

interface Description {
  agent: { name: string; publisher: string; destination: string; local: boolean };
  hosts: { name: string; tools: string[] }[];
  tenant: string;
  user: string;
}

type Decision = { decision: "deny" } | { decision: "approve"; allHosts: boolean; hosts: string[] };

/** How long the page must have been in front before it can approve, so that no click meant for another page does. */
const ARMING_MS = 800;

const main = h("main");

/** Sends the agent's request to the bridge, with a decision or without. */
const send = <Answer>(decision?: Decision) =>
  ask<Answer>("POST", "consent", { query: location.search.slice(1), ...decision });

function showFailure(error: unknown): void {
  if (error instanceof LoggedOut) {
    const why = "An agent asks to use this bridge. Log in in another tab of this browser, and this page will go on.";
    fill(main, loginPage(why));
    return;
  }
  const problem = h("p", { className: "notice bad", role: "alert" }, (error as Error).message);
  fill(main, h("section", "card login", h("h1", "", "This request cannot be approved"), problem));
}

/** Keeps a button disabled until the page has been in front for a moment. */
function arm(target: HTMLButtonElement): void {
  let timer: number | undefined;
  const disarm = () => {
    clearTimeout(timer);
    target.disabled = true;
  };
  const restart = () => {
    disarm();
    if (document.hidden) return;
    timer = window.setTimeout(() => {
      target.disabled = false;
    }, ARMING_MS);
  };
  addEventListener("blur", disarm);
  addEventListener("focus", restart);
  document.addEventListener("visibilitychange", restart);
  restart();
}

/** Returns the checkboxes for the hosts, and a function that reads what is picked. */
function hostChoices(hosts: Description["hosts"]) {
  const toolCounts = new Map(hosts.map(({ name, tools }) => [name, tools.length]));
  const boxes = [...toolCounts.keys()].map((name) => h("input", { type: "checkbox", value: name }));
  const all = h("input", { type: "checkbox" });
  all.onchange = () => {
    for (const box of boxes) box.disabled = all.checked;
  };
  const row = (box: HTMLElement, name: string, hint: string) =>
    h("label", "inline", box, h("span", "", name, " ", h("span", "muted", hint)));
  const element = h(
    "fieldset",
    "stack",
    h("legend", "", "It may use the tools and events of"),
    ...boxes.map((box) => row(box, box.value, plural(toolCounts.get(box.value) ?? 0, "tool"))),
    row(all, "All hosts", "also those that attach later"),
  );
  const picked = () => ({ allHosts: all.checked, hosts: boxes.filter((box) => box.checked).map((box) => box.value) });
  return { element, picked };
}

function showRequest({ agent, hosts, tenant, user }: Description): void {
  const choices = hostChoices(hosts);
  const problem = h("p", { className: "problem", role: "alert" });
  let deciding = false;
  const decide = async (decision: Decision) => {
    if (deciding) return;
    deciding = true;
    try {
      location.replace((await send<{ redirect: string }>(decision)).redirect);
    } catch (error) {
      deciding = false;
      if (error instanceof LoggedOut) showFailure(error);
      else setText(problem, (error as Error).message);
    }
  };
  const approve = button("Approve", () => decide({ decision: "approve", ...choices.picked() }), "primary");
  const deny = button("Deny", async () => {
    const question = `Deny the request of “${agent.name}”?`;
    const consequence = "The agent is told so, and must begin its login again to get access.";
    if (await confirmed({ question, consequence, verb: "Deny" })) await decide({ decision: "deny" });
  });
  arm(approve);
  const destination = agent.local ? `A program on this computer (${agent.destination})` : agent.destination;
  fill(
    main,
    h(
      "section",
      "card login stack",
      h("h1", "", `“${agent.name}” asks to use this bridge`),
      facts(
        ["Access goes to", h("strong", "", destination)],
        ["Described by", agent.publisher || "Itself; anyone can give any name"],
        ["It will act as", user ? `${user}, in tenant ${tenant}` : `An agent of tenant ${tenant}`],
      ),
      h("p", "notice warn", "Approve only if you have just added this bridge to that agent yourself."),
      choices.element,
      problem,
      h("div", "inline", approve, deny),
    ),
  );
}

const start = () => send<Description>().then(showRequest, showFailure);

const brand = h("span", "brand", h("img", { src: "console/icon.svg", alt: "" }), "mcpbridge");
document.body.append(h("header", "top", brand), main);
addEventListener("storage", ({ key }) => key === PASS_KEY && start());
ignoreRepeats();
await start();
