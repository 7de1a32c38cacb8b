// Puts the parts together, and connects the controls.

const data = JSON.parse(byId("data").textContent);
const details = new Details(data, { onRow: showRow, onFinding: showFinding });
const timeline = new Timeline(data, { onChoice: (row, what) => details.draw(row, what), onFinding: showFinding });
const table = new LibraryTable(timeline.roots.flatMap((root) => root.libraries), showRow);
const cards = drawFindings(data, showFinding);
const { axis, scroller } = timeline;
let lastFinding = null;

byId("summary").append(...data.summary.map((line) => element("div", "", line)));
followGestures(timeline);

function search(text) {
  byId("search").value = text;
  timeline.matches = table.matches = matcher(text, data.stacks);
  timeline.list();
  table.draw();
}

function goToTimeline() {
  byId("timeline").scrollIntoView({ block: "nearest" });
  scroller.focus({ preventScroll: true });
}

function showRow(row, { mark } = {}) {
  if (timeline.matches && !timeline.rows.includes(row)) search("");
  if (mark) axis.show(mark.start, mark.end, CHOICE_MARGIN);
  else if (axis.x(row.start) > 1 || axis.x(row.end) < 0) axis.showAll();
  timeline.choose(row, { mark });
  goToTimeline();
}

function showFinding(finding, root) {
  const card = cards.get(finding);
  cards.get(lastFinding)?.classList.remove("chosen");
  lastFinding = finding;
  card.classList.add("chosen");
  if (!finding.isShown) card.parentElement.open = true;
  if (finding.process === null) return card.scrollIntoView({ block: "nearest" });
  if (timeline.matches) search("");
  timeline.showFinding(finding, root);
  goToTimeline();
}

function showNextFinding() {
  if (data.findings.length) showFinding(data.findings[(data.findings.indexOf(lastFinding) + 1) % data.findings.length]);
}

function showShutdown() {
  const { phases, end } = timeline.chosen?.process.phases.length ? timeline.chosen.process : axis.lastToEnd;
  axis.show(phases[0][1], end);
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

const redrawing = (change) => (event) => {
  change(event);
  timeline.draw();
};
const [zoomIn, zoomOut, showAll] = [() => axis.zoom(0.5), () => axis.zoom(2), () => axis.showAll()].map(redrawing);
const BUTTONS = { "zoom-in": zoomIn, "zoom-out": zoomOut, whole: showAll, shutdown: redrawing(showShutdown), theme: switchTheme };
for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
byId("shutdown").hidden = axis.shutdown === undefined;
byId("linear").addEventListener("change", redrawing((event) => axis.setEven(event.target.checked)));
byId("linear").checked = false; // Firefox would restore these two at a reload
byId("search").value = "";
byId("search").addEventListener("input", (event) => search(event.target.value));

const stepping = (count) => () => {
  timeline.step(count);
  scroller.focus({ preventScroll: true });
};
const PAGE_KEYS = { "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: showAll, n: showNextFinding, N: showNextFinding, "/": () => byId("search").focus() };
const PAN_KEYS = { ArrowLeft: redrawing(() => axis.pan(-0.2)), ArrowRight: redrawing(() => axis.pan(0.2)) };
const ROW_KEYS = { ArrowDown: stepping(1), ArrowUp: stepping(-1), PageDown: stepping(15), PageUp: stepping(-15) };

/** The arrows are left to whatever they would scroll, and Enter to a button. */
function keysAt(target) {
  if (target === byId("search")) return { Enter: ROW_KEYS.ArrowDown, ArrowDown: ROW_KEYS.ArrowDown, Escape: () => search("") };
  if (target === scroller) return { ...PAGE_KEYS, ...PAN_KEYS, ...ROW_KEYS, Enter: () => timeline.toggle() };
  if (target.closest(".wide")) return PAGE_KEYS;
  return { ...PAGE_KEYS, ...PAN_KEYS, ...(target.closest("#timeline") && target.matches("button, input") ? ROW_KEYS : {}) };
}

document.addEventListener("keydown", (event) => {
  const action = keysAt(event.target)[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  event.preventDefault();
  action();
});
