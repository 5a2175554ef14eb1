// Drives report pages in one Chromium. run.sh makes the recordings, and sets:
//
//   GPUSAMPLE           the program
//   SCENES              a folder with what scenes.py wrote
//   DEMO                a folder with the demo's recording and report, where there is one
//   REPORT_SCREENSHOT   if the caller sets it: where to save a picture of that report
"use strict";

const path = require("node:path");
const { after, before, describe, test } = require("node:test");
const { launchBrowser, newLaptopPage, withReport } = require("./browser.js");
const navigation = require("./navigation.js");
const { gpusample } = require("./page.js");

const { SCENES, DEMO } = process.env;

describe("the report", () => {
	let browser, page;
	before(async () => {
		browser = await launchBrowser();
		page = await newLaptopPage(browser);
		page.setDefaultTimeout(30000);
	});
	after(() => browser?.close());

	describe("of the demo", { skip: !DEMO && "DEMO is not set" }, () => {
		const [html, data] = ["gpusample.html", "gpusample.data"].map((name) => path.join(DEMO ?? "", name));
		const demoTest = (name, body) => test(name, () => withReport(page, html, body));
		require("./demo.js")(demoTest, data, html);
		navigation.ofDemo(demoTest, data, html);
	});

	describe("of made-up recordings", () => {
		const sceneTest = (name, [scene, ...options], body) =>
			test(name, () => {
				const [data, html] = [scene, "report.html"].map((file) => path.join(SCENES, file));
				gpusample("report", data, "-o", html, ...options);
				return withReport(page, html, () => body(page, data, html));
			});
		require("./scenes.js")(sceneTest);
		navigation.ofScenes(sceneTest);
	});
});
