// Puts a report page together from data, as `gpusample report` does.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const WEB = path.join(__dirname, "..", "..", "report", "web");

function assemblePage(data) {
	const read = (name) => fs.readFileSync(path.join(WEB, name), "utf8");
	const scripts = fs.readdirSync(WEB).filter((name) => name.endsWith(".js"));
	const parts = {
		STYLE: read("page.css"),
		// A name could otherwise close the script element.
		DATA: JSON.stringify(data).replaceAll("<", "\\u003c"),
		SCRIPT: scripts.sort().map(read).join(""),
	};
	return read("page.html").replace(/\/\*(STYLE|DATA|SCRIPT)\*\//g, (_, marker) => parts[marker]);
}

module.exports = { assemblePage };
