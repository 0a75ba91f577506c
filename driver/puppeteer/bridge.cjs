// Starts Chromium and opens tabs in it: one command on each line of stdin, and one marked answer on
// stdout. It attaches to no page, so no DevTools agent runs in a measured process.
const { createInterface } = require("node:readline");

/** @type {import("puppeteer-core").CDPSession} */
let session;
/** @type {string | undefined} */
let tab;

/** @type {Record<string, (command: any) => Promise<unknown>>} */
const operations = {
  async launch({ library, binary, args }) {
    /** @type {import("puppeteer-core")} */
    const puppeteer = require(library);
    const browser = await puppeteer.launch({
      executablePath: binary,
      args,
      ignoreDefaultArgs: true,
      pipe: true,
      dumpio: true,
      timeout: 0,
      waitForInitialPage: false,
      targetFilter: (target) => target.type() === "browser",
    });
    session = await browser.target().createCDPSession();
    return browser.process()?.pid;
  },

  async open({ url }) {
    const earlier = tab;
    tab = (await session.send("Target.createTarget", { url })).targetId;
    if (earlier) await session.send("Target.closeTarget", { targetId: earlier });
  },
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const command = JSON.parse(line);
  const reply = await operations[command.op](command).then(
    (result) => ({ result }),
    (error) => ({ error: String(error) }),
  );
  process.stdout.write(`\njitcost:${JSON.stringify(reply)}\n`);
});
