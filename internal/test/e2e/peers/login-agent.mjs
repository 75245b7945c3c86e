// An agent of the official TypeScript SDK that has no credential. It logs in, and prints a call's result.
const [major, url] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  major === "1"
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      }
    : await import("@modelcontextprotocol/client");

const redirectUrl = "http://127.0.0.1/callback";
const kept = {};
const keep = (key) => (value) => {
  kept[key] = value;
};
const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: keep("client"),
  tokens: () => kept.tokens,
  saveTokens: keep("tokens"),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: keep("verifier"),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: keep("discovery"),
  async redirectToAuthorization(page) {
    const response = await fetch(page, { redirect: "manual" });
    kept.code = new URL(response.headers.get("Location")).searchParams.get("code");
  },
};
const info = { name: "typescript-agent", version: "1.0.0" };
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

const first = transport();
await new Client(info).connect(first).catch((error) => {
  if (!kept.code) throw error;
});
await first.finishAuth(kept.code);
const client = new Client(info);
await client.connect(transport());
console.log(JSON.stringify(await client.callTool({ name: "hello_greet", arguments: { name: "TypeScript" } })));
await client.close();
