"use strict";

// Tables

const UNITS = { ns: 1, "µs": 1e3, ms: 1e6, s: 1e9, B: 1, kB: 1e3, MB: 1e6, GB: 1e9, TB: 1e12 };
const QUANTITY = /^([+-]?\d[\d,]*(?:\.\d+)?(?:e[+-]?\d+)?)(?:$|[%×*?]| (\S+?)[*?]?(?: |$))/;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function sortKey(text) {
  const match = QUANTITY.exec(text);
  if (!match) return text;
  const scale = Object.hasOwn(UNITS, match[2]) ? UNITS[match[2]] : 1;
  const number = Number(match[1].replaceAll(",", "")) * scale;
  return /× (faster|smaller)/.test(text) ? 1 / number : number;
}

// A wide table is shown in pieces, which have the same rows and are sorted and filtered together.
function tablePieces(element) {
  return [...element.closest(".table").querySelectorAll("table")];
}

function sortBy(header) {
  const pieces = tablePieces(header);
  const direction = header.ariaSort === "ascending" ? -1 : 1;
  for (const piece of pieces) {
    for (const each of piece.tHead.rows[0].cells) each.removeAttribute("aria-sort");
  }
  header.ariaSort = direction > 0 ? "ascending" : "descending";
  const keyed = [...header.closest("table").tBodies[0].rows].map((row, index) => ({
    index,
    key: sortKey(row.cells[header.cellIndex]?.textContent ?? ""),
  }));
  // Numbers come first, then text, then blank cells, in both sort directions.
  const rank = (key) => {
    if (typeof key === "number") return 0;
    return key === "" || key === "-" ? 2 : 1;
  };
  keyed.sort(
    (a, b) =>
      rank(a.key) - rank(b.key) ||
      direction * (typeof a.key === "number" ? a.key - b.key : byName(a.key, b.key)),
  );
  for (const piece of pieces) {
    const rows = [...piece.tBodies[0].rows];
    const sorted = document.createElement("tbody");
    for (const { index } of keyed) sorted.append(rows[index]);
    piece.tBodies[0].replaceWith(sorted);
  }
}

// Shows only the rows that contain every word of the filter. A word of the form `column=value`
// matches only if `value` is a whole word in that column.
function filterBy(input) {
  const pieces = tablePieces(input).map((piece) => [...piece.rows]);
  const [header, ...rows] = pieces[0].map((_, index) => pieces.map((piece) => piece[index]));
  const textsOf = (row) =>
    row.flatMap((part) => [...part.cells].map((cell) => cell.textContent.toLowerCase()));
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

function showScrollHints() {
  for (const scroller of document.querySelectorAll(".table:not(.huge) .scroller")) {
    scroller.previousElementSibling.hidden = scroller.scrollWidth <= scroller.clientWidth;
  }
}

// Charts

const CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "resetScale2d"]],
};
const CHOOSER_PADDING = 36; // in pixels, with its arrow
const figuresOf = new WeakMap();
const plotlyLoaded = loadPlotly();

function withThemeColours(value) {
  const theme = getComputedStyle(document.documentElement);
  const isColour = (key) => /color$/.test(key);
  const resolve = (item) =>
    Array.isArray(item) ? item.map(resolve) : theme.getPropertyValue(`--${item.slice(1)}`).trim();
  // Only colour keys are resolved, because a user-supplied name may also start with an @.
  return JSON.parse(JSON.stringify(value), (key, item) => (isColour(key) ? resolve(item) : item));
}

function withDefaults({ data, layout }) {
  const axis = {
    gridcolor: "@grid",
    linecolor: "@muted",
    zeroline: false,
    exponentformat: "none",
    separatethousands: true,
  };
  const hasLegend = layout.showlegend ?? data.length > 1;
  return {
    data,
    layout: {
      // The margins fit ordinary tick labels, so the plot's width is known before ticks are chosen.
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
      // Each axis may widen only the margin that holds its labels. Widening the margins at its ends
      // would change its length and so its ticks, and the chart would be redrawn in a loop.
      xaxis: { ...axis, automargin: "bottom", ...layout.xaxis },
      yaxis: { ...axis, automargin: "left", ...layout.yaxis },
    },
  };
}

function unpacked(script) {
  const text = script.textContent;
  const bytes =
    Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (each) => each.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")));
}

async function loadPlotly() {
  // Plotly takes a second to start, so the headline and the tables are displayed first.
  await new Promise((loaded) => addEventListener("load", () => setTimeout(loaded)));
  const textContent = await unpacked(document.getElementById("plotly")).text();
  // Plotly creates an Error as it starts. To capture its stack trace, V8 would parse all of Plotly
  // three more times, so stack traces are switched off meanwhile.
  const { stackTraceLimit } = Error;
  delete Error.stackTraceLimit;
  document.head.append(Object.assign(document.createElement("script"), { textContent }));
  Error.stackTraceLimit = stackTraceLimit;
}

function isCutOff(chooser) {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = getComputedStyle(chooser).font;
  return pen.measureText(chooser.value).width > chooser.clientWidth - CHOOSER_PADDING;
}

function draw(element) {
  const chooser = element.closest(".panel").querySelector("select");
  const figure = figuresOf.get(element)[chooser?.selectedIndex ?? 0];
  const { data, layout } = withThemeColours(withDefaults(figure));
  const chosen = element.querySelector(".chosen");
  if (chosen) {
    chosen.textContent = chooser.value;
    chosen.classList.toggle("cut", isCutOff(chooser));
  }
  const chart = element.querySelector(".chart");
  chart.style.height = `${layout.height}px`;
  // Plotly.react would keep the first figure's ranges as those to which the axes are reset.
  return Plotly.newPlot(chart, data, layout, CONFIG);
}

// A chart holds its colours, and paper is white. The browser does not wait, so this does not either.
function drawForPrinting(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  for (const element of document.querySelectorAll("figure")) {
    if (figuresOf.has(element)) draw(element);
  }
}

async function drawAll(root) {
  await plotlyLoaded;
  for (const element of root.querySelectorAll("figure")) {
    if (!figuresOf.has(element)) {
      figuresOf.set(element, await unpacked(element.querySelector("script")).json());
    }
    await draw(element);
    performance.mark("drawn", { detail: element.offsetTop });
    // Yield to the browser, so that the page is painted and stays responsive between charts.
    await new Promise((next) => setTimeout(next));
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
matchMedia("print").addEventListener("change", ({ matches }) => drawForPrinting(matches));
addEventListener("beforeprint", () => drawForPrinting(true));
addEventListener("afterprint", () => drawForPrinting(false));
addEventListener("resize", showScrollHints);
// After Back, the browser restores each filter's text, and sends no event for that.
addEventListener("pageshow", () =>
  setTimeout(() => {
    showScrollHints();
    for (const input of document.querySelectorAll(".filter input")) if (input.value) filterBy(input);
  }),
);
drawAll(document);
