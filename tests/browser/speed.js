// Times a report for tests/bench/bench_report.py and bench_timeline.py, and prints milliseconds as JSON.
// Usage: node speed.js PAGE [timeline]
"use strict";

const { launchBrowser, newLaptopPage, withReport } = require("./browser.js");

/** In the page: from a click until the frame that shows its result has been made. */
async function timeZooms() {
	const { document, requestAnimationFrame, performance, MessageChannel } = globalThis;
	const nextFrame = () => new Promise((resolve) => requestAnimationFrame(resolve));
	const times = [];
	const click = async (element) => {
		// Starting in a frame leaves out the wait for the screen's next refresh.
		await nextFrame();
		const start = performance.now();
		element.click();
		const channel = new MessageChannel();
		await new Promise((resolve) => {
			channel.port1.onmessage = resolve;
			channel.port2.postMessage(null);
		});
		times.push(performance.now() - start);
	};
	for (let i = 1; i <= 20; i++) {
		// Each round goes twice to a frame that no round has been to, and back to the whole.
		for (const stride of [37, 11]) {
			const frames = document.querySelectorAll(".frame:not(.ancestor)");
			await click(frames[(i * stride) % frames.length]);
		}
		await click(document.querySelector(".frame.root"));
	}
	return times;
}

/** In the page: opening the longest spike, and then each zoom and pan, until the canvas has its pixels. */
async function timeTimeline() {
	const { document, requestAnimationFrame, performance, KeyboardEvent } = globalThis;
	const times = [];
	const time = async (action) => {
		await new Promise((resolve) => requestAnimationFrame(resolve));
		const start = performance.now();
		action();
		document.getElementById("lanes-canvas").getContext("2d").getImageData(0, 0, 1, 1);
		times.push(performance.now() - start);
	};
	await time(() => document.getElementById("tab-stretch").click());
	const press = (key) => time(() => document.getElementById("lanes").dispatchEvent(new KeyboardEvent("keydown", { key, shiftKey: true })));
	for (let i = 0; i < 15; i++) for (const key of ["+", "ArrowLeft", "ArrowLeft"]) await press(key);
	for (let i = 0; i < 15; i++) await press("-");
	return times;
}

async function main() {
	const browser = await launchBrowser();
	try {
		await withReport(await newLaptopPage(browser), process.argv[2], async (page) => {
			const open = await page.evaluate(() => new Promise((resolve) => globalThis.requestAnimationFrame(() => setTimeout(() => resolve(performance.now())))));
			const isTimeline = process.argv[3] === "timeline";
			const times = await page.evaluate(isTimeline ? timeTimeline : timeZooms);
			const openStretch = isTimeline ? times.shift() : undefined;
			times.sort((a, b) => a - b);
			console.log(JSON.stringify({ open, openStretch, zooms: times.length, medianZoom: times[times.length >> 1], slowestZoom: times.at(-1) }));
		});
	} finally {
		await browser.close();
	}
}

main();
