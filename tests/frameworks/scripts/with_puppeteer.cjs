const puppeteer = require("puppeteer-core");

(async () => {
  const [url, executablePath] = process.argv.slice(2);
  const args = process.getuid() === 0 ? ["--no-sandbox"] : [];
  const browser = await puppeteer.launch({ executablePath, args });
  const page = await browser.newPage();
  await page.goto(url);
  console.log(await page.evaluate(() => document.body.innerText));
  await browser.close();
})();
