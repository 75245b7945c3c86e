/** Calls the app's backend: a POST if there is a body, and else a GET. It throws the text of a refusal. */
export async function api<Result>(route: string, body?: object): Promise<Result> {
  const response = await fetch(`/api/${route}`, body && { method: "POST", body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
