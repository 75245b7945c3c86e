// Plays the person in an agent's OAuth login, for the tests that are written in Go. In Chromium it logs in to the
// console, opens the consent page, picks a host and approves. It prints the address that the browser is sent to.
//
//   node approve.ts LOGIN_LINK AUTHORIZATION_URL HOST
import { chromium } from "@playwright/test";
import { chromiumFlags, chromiumPath } from "./browser.ts";

const [loginLink = "", authorization = "", host = ""] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath: chromiumPath(), args: chromiumFlags });
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(90_000);
  await page.goto(loginLink);
  await page.getByText("Live", { exact: true }).waitFor();
  await page.goto(authorization);
  await page.getByRole("checkbox", { name: host }).check();
  const leaving = page.waitForRequest((request) => request.isNavigationRequest());
  await page.getByRole("button", { name: "Approve" }).click();
  const request = await leaving;
  await request.response(); // An agent may be listening there.
  console.log(request.url());
} finally {
  await browser.close();
}
