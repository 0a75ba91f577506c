// Opens a file in headless Chromium, at a phone's width, and prints what the page did and what it
// shows.
const { pathToFileURL } = require("node:url");
const puppeteer = require("puppeteer-core");

const [executablePath, file, ...args] = process.argv.slice(2);
const READ = `({
  text: document.body.innerText,
  scripts: document.scripts.length,
  overflow: document.documentElement.scrollWidth > innerWidth,
  figures: Object.fromEntries([...document.querySelectorAll("figure[id]")].map((figure) =>
    [figure.id, [...figure.querySelectorAll("text")].map((text) => text.textContent)])),
  rows: [...document.querySelector("tbody").rows].map((row) =>
    [...row.cells].map((cell) => cell.textContent)),
})`;

(async () => {
  const browser = await puppeteer.launch({
    executablePath,
    pipe: true,
    args: ["--no-sandbox", ...args],
  });
  const page = await browser.newPage();
  const requests = [];
  const errors = [];
  page.on("request", (request) => requests.push(request.url()));
  page.on("console", (message) => errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(String(error)));
  await page.setViewport({ width: 380, height: 800 });
  await page.goto(pathToFileURL(file).href, { waitUntil: "load" });
  console.log(JSON.stringify({ requests, errors, ...(await page.evaluate(READ)) }));
  await browser.close();
})();
