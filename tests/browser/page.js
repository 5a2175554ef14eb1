// What the tests do with an open report. GPUSAMPLE names the program.
"use strict";

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");

const gpusample = (...words) => execFileSync(process.env.GPUSAMPLE, words, { encoding: "utf8", stdio: "pipe" });
const statsOf = (...words) => JSON.parse(gpusample("stats", "--json", "-n", "0", ...words));

// The last is the deepest: a kernel, rather than its host stub of the same name.
const frame = (page, name) => page.locator("#flame").getByRole("button", { name, exact: true }).last();
const textOf = (page, selector) => page.locator(selector).first().textContent();
const textsOf = (page, selector) => page.locator(selector).allTextContents();
const countIn = (text) => Number(text.match(/[\d,.]+/)[0].replaceAll(",", ""));
const switchTo = (page, metric) => page.locator("#metrics").getByText(metric).dispatchEvent("click");
const styleOf = (locator) => locator.evaluate((element) => element.ownerDocument.defaultView.getComputedStyle(element).background);

/** The names of the frames that are wide enough for one, row by row. */
const rowsOf = (page) =>
	page.locator(".frame").evaluateAll((frames) => {
		const rows = new Map();
		for (const one of frames) rows.set(one.offsetTop, [...(rows.get(one.offsetTop) ?? []), one.getAttribute("aria-label")]);
		return [...rows.values()].map((row) => row.join(" "));
	});

const UNITS = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9, B: 1, kB: 1e3, MB: 1e6, GB: 1e9 };

/** The page gives counts whole, and the rest to four digits. */
function assertShows(text, { value, estimated }, what, slack = 0) {
	const [, mark, digits, unit] = /^(≈?)([\d,.]*\d) ?([a-zµA-Z]*)/.exec(text ?? "") ?? [null, "", "0", ""];
	const shown = Number(digits.replaceAll(",", "")) * (UNITS[unit] ?? 1);
	const rounding = unit in UNITS && value ? 0.501 * 10 ** (Math.floor(Math.log10(value)) - 3) : 0;
	const message = `${what}: the page has "${text}", and stats ${estimated ? "~" : ""}${value}`;
	assert.ok(Math.abs(shown - value) <= rounding + slack, message);
	if (value) assert.equal(mark === "≈", estimated, message);
}

async function clickThrough(page, ...names) {
	for (const name of names) await frame(page, name).click({ force: true });
}

async function press(page, ...keys) {
	for (const key of keys) await page.keyboard.press(key);
}

async function search(page, query) {
	await page.fill("#search", query);
	return textOf(page, "#matched");
}

/** Drags over the timeline's steps from `first` to `last`. */
async function dragSteps(page, first, last) {
	await page.locator("#strip span").nth(first).hover();
	await page.mouse.down();
	await page.locator("#strip span").nth(last).hover();
	await page.mouse.up();
	return (await textOf(page, "#range")).match(/^--time (\S+)/)[1];
}

module.exports = { assertShows, clickThrough, countIn, dragSteps, frame, gpusample, press, rowsOf, search, statsOf, styleOf, switchTo, textOf, textsOf };
