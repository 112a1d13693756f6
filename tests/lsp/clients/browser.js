// Uses an editor in Chromium as a person would, and prints what it showed, as JSON.
// node browser.js code-server|jupyterlab URL SECRET CHROMIUM PICTURE

const { chromium } = require("playwright-core");

const [editor, url, secret, executablePath, picture] = process.argv.slice(2);
const OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"];

const plain = (text) => text.replace(/\u00a0/g, " ").trim();

async function codeServer(page) {
  const seen = {};
  await page.goto(url);
  await page.fill("input[name=password]", secret);
  await page.keyboard.press("Enter");
  const open = (name) => page.locator(".explorer-item", { hasText: name }).dblclick();
  const word = (text) => page.locator(".view-line span span", { hasText: text }).last();
  const error = page.locator(".squiggly-error");
  const hints = page.locator(".view-line span[class*=dyn-rule]");

  await open("train.py");
  await hints.filter({ hasText: "5408" }).waitFor();
  seen.hints = (await hints.allTextContents()).map(plain).filter(Boolean);

  await word("sparse_categorical").click({ position: { x: 9, y: 5 } });
  for (const _ of "sparse_") await page.keyboard.press("Delete");
  await error.waitFor();
  await page.keyboard.press("F8");
  seen.error = plain(await page.locator(".marker-widget .message").innerText());
  await page.mouse.move(0, 0);
  await page.waitForTimeout(1000);
  const pane = await page.locator(".editor-instance").boundingBox();
  const last = await page.locator(".marker-widget").boundingBox();
  await page.screenshot({ path: picture, clip: { ...pane, height: last.y + last.height - pane.y } });
  await page.keyboard.press("Escape");

  await page.keyboard.press("Control+.");
  const fix = page.locator(".action-widget .monaco-list-row", { hasText: "sparse" });
  seen.fix = plain(await fix.innerText());
  await page.keyboard.press("Enter");
  await error.waitFor({ state: "detached" });
  await page.keyboard.press("Control+s");

  await open("net.py");
  await page.locator(".codelens-decoration a", { hasText: "Show generated source" }).click();
  seen.generated = plain(await word("Generated").innerText());

  await open("train.ipynb");
  await page.locator(".notebook-editor .squiggly-error").waitFor();
  const inCells = page.locator(".notebook-editor").locator(hints);
  await inCells.first().waitFor();
  seen.notebookHints = (await inCells.allTextContents()).map(plain).filter(Boolean);
  return seen;
}

async function jupyterLab(page) {
  await page.goto(`${url}lab/tree/train.ipynb?token=${secret}`);
  const error = page.locator(".cm-lintRange-error");
  await error.first().waitFor();
  const marked = (await error.allTextContents()).join("");
  await error.first().hover();
  const message = await page.locator(".cm-diagnosticText").innerText();
  await page.mouse.move(0, 0);
  const line = page.locator(".cm-line", { hasText: /^x = / });
  await page.keyboard.down("Control");
  const { x, y } = await line.boundingBox();
  for (const offset of [6, 12]) {
    await page.mouse.move(x + offset, y + 8);
    await page.waitForTimeout(1000);
  }
  const hover = await page.locator(".lsp-hover").innerText({ timeout: 15_000 });
  await page.screenshot({ path: picture });
  return { marked, error: message, hover };
}

(async () => {
  const browser = await chromium.launch({ executablePath, args: OFFLINE });
  const viewport = { width: 1380, height: 1000 };
  const page = await browser.newPage({ viewport, deviceScaleFactor: 1.5 });
  page.setDefaultTimeout(120_000);
  try {
    console.log(JSON.stringify(await { "code-server": codeServer, jupyterlab: jupyterLab }[editor](page)));
  } catch (failure) {
    await page.screenshot({ path: `${picture}.failed.png` });
    throw failure;
  } finally {
    await browser.close();
  }
})();
