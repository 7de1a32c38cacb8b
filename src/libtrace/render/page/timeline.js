// The timeline. Only the rows in view exist as elements, so that a long one stays quick.

const ROW_HEIGHT = 24;
const SPARE_ROWS = 5;
const TICK_WIDTH = 95;
const CHOICE_MARGIN = 0.5; // on each side of what is zoomed to, as a share of that

function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

class Timeline {
  /** `onChoice` gets the row, with its `finding` or `mark` if one was chosen. */
  constructor(data, { onChoice, onFinding }) {
    Object.assign(this, { axis: new Axis(data), roots: processRows(data), onChoice, onFinding });
    Object.assign(this, { scroller: byId("scroller"), matches: null, finding: null });
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.scroller);
    this.list();
  }

  get width() {
    return this.scroller.clientWidth - byId("axis").offsetLeft;
  }

  list() {
    const shown = (row) => {
      if (!this.matches) return [row, ...(row.isOpen ? row.children.flatMap(shown) : [])];
      const inner = row.children?.flatMap(shown) ?? [];
      return inner.length || (row.library && this.matches(row)) ? [row, ...inner] : [];
    };
    this.rows = this.roots.flatMap(shown);
    byId("rows").style.height = `${Math.max(1, this.rows.length) * ROW_HEIGHT}px`;
    this.draw();
  }

  toggle(row = this.chosen) {
    if (row?.children) row.isOpen = !row.isOpen;
    this.list();
  }

  choose(row, { finding = null, mark = null } = {}) {
    Object.assign(this, { chosen: row, finding });
    for (let outer = row.parent; outer; outer = outer.parent) outer.isOpen = true;
    this.list();
    // A row needs room above it for its process's, which stays in view, and for the label of a finding's line.
    const topOf = (each) => this.rows.indexOf(each) * ROW_HEIGHT;
    const [top, view] = [topOf(row), this.scroller];
    const [highest, lowest] = [top - (row.parent ? ROW_HEIGHT : 0) * (finding ? 2 : 1), top + 2 * ROW_HEIGHT - view.clientHeight];
    view.scrollTop = Math.min(highest, Math.max(finding ? topOf(rootOf(row)) : view.scrollTop, lowest));
    this.draw();
    this.onChoice(row, { finding, mark });
  }

  step(count) {
    const row = this.rows[clamp(this.rows.indexOf(this.chosen) + count, 0, this.rows.length - 1)];
    if (row) this.choose(row);
  }

  /** For a process that only shares the finding, its end stands in for the time. */
  showFinding(finding, root = this.roots[finding.process]) {
    const isFirst = root === this.roots[finding.process];
    const row = (isFirst && root.libraries[finding.library]) || root;
    const time = (isFirst ? finding.time : null) ?? root.process.end;
    const other = row.library?.ending === "unload" ? row.end : (row.start ?? root.process.start);
    this.axis.show(Math.min(other, time), row.stay ? row.end : Math.max(other, time), CHOICE_MARGIN);
    root.isOpen = true; // its first rows have the test that was running, and the memory before a kill
    this.choose(row, { finding });
  }

  clicked(row, target = {}, isOnName = false) {
    if (target.finding) return this.onFinding(target.finding, row);
    if (target.row && this.rows.includes(target.row)) return this.choose(target.row);
    if (row.kind === "package" || (row.children && isOnName)) row.isOpen = !row.isOpen;
    this.choose(row, target);
  }

  rowElement(row, index, shapes) {
    const [isOpen, remark] = [Boolean(row.isOpen || this.matches), remarkOn(row)];
    const arrow = Object.assign(element("span", "arrow"), { ariaHidden: "true" });
    const name = element("div", "name", ...(row.children?.length ? [arrow] : []), element("span", "text", row.name));
    if (remark) name.append(element("small", "", remark));
    name.title = row.name;
    const made = element("div", `row ${row.kind}`, name, element("div", "track", ...shapes[row.kind](row)));
    Object.assign(made, { id: `row-${index}`, role: "treeitem", ariaSelected: String(row === this.chosen) });
    made.ariaLevel = { process: 1, library: 3 }[row.kind] ?? 2;
    if (row.children?.length) made.ariaExpanded = String(isOpen);
    made.style.top = `${index * ROW_HEIGHT}px`;
    made.addEventListener("click", ({ target }) => this.clicked(row, shapes.targets.get(target.closest(".bar, .mark")), name.contains(target)));
    return made;
  }

  /** From the unload, along the library's row to the time of the fault, and up to the process. */
  drawLink(width, top, height) {
    const { finding, chosen } = this;
    if (!finding || chosen.library?.ending !== "unload" || !(finding.time >= chosen.end)) return;
    const middle = (row) => (this.rows.indexOf(row) + 0.5) * ROW_HEIGHT - top;
    const [from, to] = [chosen.end, finding.time].map((time) => clamp(this.axis.x(time) * width, -9, width + 9));
    const [low, high] = [middle(chosen), Math.max(ROW_HEIGHT / 2, middle(rootOf(chosen)))];
    if (low < ROW_HEIGHT || high > height || to < 0 || from > width) return;
    const label = element("span", "", `${span(finding.time - chosen.end)} after the unload`);
    const line = svgElement("svg", { width, height }, svgElement("path", { d: `M${from},${low - 6} v12 v-6 H${to} V${high + 7}` }));
    const drawing = Object.assign(element("div", "", line, label), { id: "link" });
    Object.assign(drawing.style, { top: `${top}px`, height: `${height}px` });
    byId("rows").append(drawing);
    // Where the track is too narrow for it, it reaches over the names.
    const left = Math.min(width - label.offsetWidth - 2, Math.max(2, to - label.offsetWidth - 5));
    Object.assign(label.style, { left: `${left}px`, top: `${low - ROW_HEIGHT + 2}px` });
  }

  drawTicks(width) {
    const ticks = this.axis.ticks(Math.max(2, Math.floor(width / TICK_WIDTH))).map(([x, label]) => {
      const tick = element("span", "", label);
      tick.style.left = `${x * width}px`;
      return tick;
    });
    byId("axis").replaceChildren(...ticks);
    // Half a number would read as another.
    const fits = (tick, at) => tick.offsetLeft + tick.offsetWidth <= (ticks[at + 1]?.offsetLeft ?? byId("axis").clientWidth);
    byId("axis").replaceChildren(...ticks.filter(fits));
  }

  draw() {
    const [{ scrollTop, clientHeight }, { width }] = [this.scroller, this];
    const shapes = new Shapes(this.axis, width, this.finding);
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const inView = this.rows.slice(first, first + clientHeight / ROW_HEIGHT + 2 * SPARE_ROWS + 1);
    const rows = inView.map((row, at) => this.rowElement(row, first + at, shapes));
    // The row of the process at the top holds its findings' marks, so it does not scroll away.
    const topmost = this.rows[Math.round(scrollTop / ROW_HEIGHT)];
    if (topmost) {
      const index = this.rows.indexOf(rootOf(topmost));
      if (index < first) rows.unshift(this.rowElement(this.rows[index], index, shapes));
      const pinned = rows[Math.max(0, index - first)];
      pinned.classList.add("pinned");
      pinned.style.top = "0";
    }
    byId("rows").replaceChildren(...(rows.length ? rows : [element("div", "name quiet", "No library matches.")]));
    this.drawLink(width, scrollTop, clientHeight);
    this.drawTicks(width);
    const active = rows.find((row) => row.ariaSelected === "true");
    if (active) this.scroller.setAttribute("aria-activedescendant", active.id);
    else this.scroller.removeAttribute("aria-activedescendant");
  }
}
