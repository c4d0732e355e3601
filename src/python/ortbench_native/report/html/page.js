"use strict";

// Tables

const UNITS = { ns: 1, "µs": 1e3, ms: 1e6, s: 1e9, B: 1, kB: 1e3, MB: 1e6, GB: 1e9, TB: 1e12 };
const QUANTITY = /^([+-]?\d[\d,]*(?:\.\d+)?(?:e[+-]?\d+)?)(?:$|[%×*?]| (\S+?)[*?]?(?: |$))/;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function sortKey(text) {
  const match = QUANTITY.exec(text);
  if (!match) return text;
  return Number(match[1].replaceAll(",", "")) * (Object.hasOwn(UNITS, match[2]) ? UNITS[match[2]] : 1);
}

// A wide table is shown in pieces, which have the same rows and are sorted and filtered together.
function piecesAround(element) {
  return [...element.closest(".table").querySelectorAll("table")];
}

function sortBy(header) {
  const pieces = piecesAround(header);
  const direction = header.ariaSort === "ascending" ? -1 : 1;
  for (const piece of pieces) {
    for (const each of piece.tHead.rows[0].cells) each.removeAttribute("aria-sort");
  }
  header.ariaSort = direction > 0 ? "ascending" : "descending";
  const keyed = [...header.closest("table").tBodies[0].rows].map((row, place) => ({
    place,
    key: sortKey(row.cells[header.cellIndex]?.textContent ?? ""),
  }));
  // Numbers, then words, then blanks, whichever way it runs.
  const rank = (key) => (typeof key === "number" ? 0 : key === "" || key === "-" ? 2 : 1);
  keyed.sort(
    (a, b) =>
      rank(a.key) - rank(b.key) ||
      direction * (typeof a.key === "number" ? a.key - b.key : byName(a.key, b.key)),
  );
  for (const piece of pieces) {
    const rows = [...piece.tBodies[0].rows];
    const sorted = document.createElement("tbody");
    for (const { place } of keyed) sorted.append(rows[place]);
    piece.tBodies[0].replaceWith(sorted);
  }
}

// A row must hold every word. `column=value` asks for that whole word in that column.
function filterBy(input) {
  const pieces = piecesAround(input).map((piece) => [...piece.rows]);
  const [header, ...rows] = pieces[0].map((_, place) => pieces.map((piece) => piece[place]));
  const textsOf = (row) => row.flatMap((part) => [...part.cells].map((cell) => cell.textContent.toLowerCase()));
  const titles = textsOf(header);
  const tests = input.value.toLowerCase().split(/\s+/).map((word) => {
    const column = titles.findIndex((title) => word.startsWith(`${title}=`));
    if (column < 0) return (cells) => cells.some((cell) => cell.includes(word));
    const wanted = word.slice(titles[column].length + 1);
    return (cells) => cells[column].split(/,? /).includes(wanted);
  });
  let shown = 0;
  for (const row of rows) {
    const cells = textsOf(row);
    const matches = tests.every((test) => test(cells));
    for (const part of row) part.hidden = !matches;
    if (matches) shown += 1;
  }
  input.nextElementSibling.value = `${shown} of ${rows.length} rows`;
}

// Charts

const CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "resetScale2d"]],
};
const figuresOf = new WeakMap();
const plotlyLoaded = loadPlotly();

function inTheme(value) {
  const theme = getComputedStyle(document.documentElement);
  const isColour = (key) => /color$/.test(key);
  const resolve = (item) =>
    Array.isArray(item) ? item.map(resolve) : theme.getPropertyValue(`--${item.slice(1)}`).trim();
  // Only colours are looked up: a user's name may start with an @ too.
  return JSON.parse(JSON.stringify(value), (key, item) => (isColour(key) ? resolve(item) : item));
}

function withDefaults({ data, layout }) {
  const axis = { gridcolor: "@grid", linecolor: "@muted", zeroline: false, exponentformat: "none", separatethousands: true };
  const hasLegend = layout.showlegend ?? data.length > 1;
  return {
    data,
    layout: {
      // Wide enough for ordinary ticks, so that the chart's width is known before they are chosen.
      margin: { l: layout.yaxis.visible === false ? 16 : 56, r: 22, t: hasLegend ? 8 : 22, b: 44 },
      font: { color: "@text", family: "system-ui, sans-serif", size: 12 },
      paper_bgcolor: "@page",
      plot_bgcolor: "@page",
      hovermode: "closest",
      hoverlabel: { bgcolor: "@panel", bordercolor: "@muted", font: { color: "@text" } },
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
      // On a touch screen, dragging must scroll the page.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      ...layout,
      // An axis that made room at its own ends would get other ticks, and be redrawn in a loop.
      xaxis: { ...axis, automargin: "bottom", ...layout.xaxis },
      yaxis: { ...axis, automargin: "left", ...layout.yaxis },
    },
  };
}

function unpacked(script) {
  const text = script.textContent;
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (each) => each.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")));
}

async function loadPlotly() {
  // It takes a second to start, so the answer and the tables go first.
  await new Promise((loaded) => addEventListener("load", () => setTimeout(loaded)));
  const textContent = await unpacked(document.getElementById("plotly")).text();
  // Plotly makes an Error as it starts. For its stack, V8 would parse all of Plotly three more times.
  const { stackTraceLimit } = Error;
  delete Error.stackTraceLimit;
  document.head.append(Object.assign(document.createElement("script"), { textContent }));
  Error.stackTraceLimit = stackTraceLimit;
}

async function draw(element) {
  if (!figuresOf.has(element)) figuresOf.set(element, await unpacked(element.querySelector("script")).json());
  const chooser = element.closest(".panel").querySelector("select");
  const { data, layout } = inTheme(withDefaults(figuresOf.get(element)[chooser?.selectedIndex ?? 0]));
  const chosen = element.querySelector(".chosen");
  if (chosen) chosen.textContent = chooser.value;
  const chart = element.querySelector(".chart");
  chart.style.height = `${layout.height}px`;
  return Plotly.react(chart, data, layout, CONFIG);
}

async function drawAll(root) {
  await plotlyLoaded;
  for (const element of root.querySelectorAll("figure")) {
    await draw(element);
    performance.mark("drawn", { detail: element.offsetTop });
    await new Promise((next) => setTimeout(next)); // so that the page shows and responds meanwhile
  }
  document.body.dataset.ready = "true";
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sortBy(target.closest("th"));
});
document.addEventListener("input", ({ target }) => {
  if (target.matches(".filter input")) filterBy(target);
  if (target.matches("select")) drawAll(target.closest(".panel"));
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll(document));
drawAll(document);
