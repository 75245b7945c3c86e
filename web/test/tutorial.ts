// Plays the reader of the tutorial in Chromium, for the test that is written in Go. It pairs the page, and then
// prints each note that appears in it.
//
//   node tutorial.ts LOGIN_LINK PAGE_URL
import { chromium } from "@playwright/test";
import { chromiumFlags, chromiumPath } from "./browser.ts";
import { approve } from "./fixtures.ts";

const [loginLink = "", address = ""] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath: chromiumPath(), args: chromiumFlags });
const context = await browser.newContext();
context.setDefaultTimeout(0);
const [page, admin] = [await context.newPage(), await context.newPage()];
await page.goto(address);
await admin.goto(loginLink);
await approve(page, admin);
await admin.getByRole("region", { name: "Host notes" }).waitFor();
console.log("attached");
for (let index = 0; ; index++) {
  console.log("note:", await page.getByRole("listitem").nth(index).innerText());
}
