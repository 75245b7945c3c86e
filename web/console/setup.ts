import { type Child, copyable, fill, h, type View } from "./dom.ts";
import { bridge } from "./feed.ts";
import { bridgeFlag } from "./login.ts";
import { type AgentSetup, agentSetups, doctorCommand, pageSource, publishCommand } from "./snippets.ts";

const step = (title: string, ...body: Child[]) => h("section", "card step", h("h2", "", title), ...body);

const hostSteps = () => [
  step(
    "Publish an MCP server",
    h("p", "muted", "Any stdio server will do. This one gives agents the files of the current directory."),
    copyable(publishCommand),
  ),
  step(
    "Or host a tool in a web page",
    h(
      "div",
      "if-pairing",
      h("p", "muted", "Paste this into a page that you serve. It will show a code for you to approve here."),
      copyable(pageSource),
    ),
    h(
      "div",
      "if-minting",
      h("p", "muted", "Pages cannot pair here. Give each a token of its own, as the option token of connect."),
      copyable(`bridge-server token create${bridgeFlag} --attach page --origin https://app.example.com --session ada`),
    ),
  ),
];

/** What is shown while no host is attached. */
export const firstStep = () =>
  h(
    "div",
    "stack narrow",
    h(
      "header",
      "welcome",
      h(
        "p",
        { className: "path", ariaHidden: "true" },
        ...["agent", "bridge", "host"].map((part) => h("span", part, part)),
      ),
      h("h1", "", "The bridge is running. Attach your first host."),
      h(
        "p",
        "muted",
        "A host is a program or page that dials in and offers tools. It appears here as soon as it does.",
      ),
    ),
    step(
      "Connect your agents",
      h("p", "muted", "This offers to add the bridge to each agent that it finds. It is needed only once."),
      copyable(`bridge-client connect${bridgeFlag}`),
    ),
    ...hostSteps(),
    h(
      "p",
      "muted centred",
      "The ",
      h("a", { href: "#setup" }, "other ways to connect an agent"),
      " include HTTP. If a host does not appear, look at the ",
      h("a", { href: "#refusals" }, "refusals"),
      ".",
    ),
  );

const agentSteps = ({ connect, http }: AgentSetup): Child[] => [
  h("p", "where", "Run this where the agent is installed, and restart the agent"),
  copyable(connect),
  h("p", "muted", "It adds one entry to the agent's config. To check it, run ", h("code", "", doctorCommand), "."),
  http &&
    h(
      "details",
      "",
      h("summary", "", "Or connect over HTTP, without bridge-client"),
      h("p", "where", http.where),
      copyable(http.text),
    ),
];

export function setupView(): View {
  const choices = h("fieldset", "segments");
  const config = h("div");
  const token = h(
    "p",
    "muted",
    "Over HTTP, or from another machine, set ",
    h("code", "", "MCPBRIDGE_TOKEN"),
    " where the agent runs. The server says where its own token is when it starts, and ",
    h("code", "", "bridge-server token create"),
    " makes others.",
  );
  let auth: boolean | undefined;
  const about = h("p", "muted", "An agent needs one entry for the bridge. Hosts can then come and go.");
  const head = h("header", "page-head", h("div", "", h("h1", "", "Set up"), about));
  return {
    element: h(
      "div",
      "narrow",
      head,
      h("div", "stack", step("Connect an agent", choices, config, token), ...hostSteps()),
    ),
    update() {
      if (auth === bridge.auth) return;
      auth = bridge.auth;
      token.hidden = !auth;
      const options = agentSetups(auth).map((agent, i) => {
        const onchange = () => fill(config, ...agentSteps(agent));
        if (i === 0) onchange();
        return h("label", "", h("input", { type: "radio", name: "agent", checked: i === 0, onchange }), agent.title);
      });
      fill(choices, h("legend", "unseen", "Agent"), ...options);
    },
  };
}
