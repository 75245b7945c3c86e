import { defineConfig, type PlaywrightTestConfig } from "@playwright/test";
import { chromiumFlags, chromiumPath, firefoxPath } from "./test/browser.ts";

/** The variable TEST_SUITE chooses one of these. .ci/browsers and .ci/python run all but the first. */
const suites: Record<string, () => PlaywrightTestConfig> = {
  chromium: () => ({
    testIgnore: ["webkit.spec.ts", "python.spec.ts"],
    use: { launchOptions: { executablePath: chromiumPath(), args: chromiumFlags } },
  }),
  // This channel drives a stock Firefox over WebDriver BiDi.
  firefox: () => ({
    testMatch: ["board", "confirm", "pairing", "react", "reload"].map((name) => `${name}.spec.ts`),
    grepInvert: /@chromium/,
    use: { browserName: "firefox", channel: "moz-firefox", launchOptions: { executablePath: firefoxPath() } },
  }),
  // Playwright cannot drive a stock WebKit, so this file has a WebDriver client of its own.
  webkit: () => ({ testMatch: "webkit.spec.ts" }),
  python: () => ({ testMatch: "python.spec.ts" }),
};

const suite = suites[process.env.TEST_SUITE ?? "chromium"];
if (!suite) throw new Error(`TEST_SUITE must be one of ${Object.keys(suites).join(", ")}.`);

export default defineConfig({
  testDir: "test",
  globalSetup: "./test/setup.ts",
  outputDir: "../.cache/playwright",
  forbidOnly: !!process.env.CI,
  reporter: "list",
  workers: 2,
  // These only turn a hang into a failure.
  timeout: 90_000,
  expect: { timeout: 30_000 },
  ...suite(),
});
