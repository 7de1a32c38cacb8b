// The table of libraries.

const TABLE_STEP = 100;
// Each has its heading, what it is sorted by, and how that is shown.
const COLUMNS = [
  ["Library", ({ library }) => library.name],
  ["Package", ({ library }) => library.package],
  ["Process", ({ process }) => process.label],
  ["Loaded", ({ library }) => library.start, seconds],
  ["Load took", ({ library }) => library.duration, span],
  ["Loaded at", ({ library }) => library.loadSite],
  ["Unloaded", ({ library }) => (library.isUnloaded ? library.end : null), seconds],
];

class LibraryTable {
  constructor(rows, onChoice) {
    Object.assign(this, { rows, onChoice, limit: TABLE_STEP, matches: null });
    this.headings = COLUMNS.map(([heading], column) => element("th", "", button(() => this.sort(column), heading)));
    byId("table").tHead.append(element("tr", "", ...this.headings));
    byId("more").addEventListener("click", () => {
      this.limit *= 2;
      this.draw();
    });
    this.draw();
  }

  sort(column) {
    const sign = this.headings[column].ariaSort === "ascending" ? -1 : 1;
    this.headings.forEach((heading, at) => (heading.ariaSort = at !== column ? null : sign > 0 ? "ascending" : "descending"));
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    this.rows.sort((first, second) => {
      const [left, right] = [first, second].map(COLUMNS[column][1]);
      if (left === null || right === null) return (left === null) - (right === null);
      return sign * (typeof left === "string" ? compare(left, right) : left - right);
    });
    this.draw();
  }

  draw() {
    const found = this.rows.filter((row) => this.matches?.(row) ?? true);
    const lines = found.slice(0, this.limit).map((row) => {
      const [name, ...others] = COLUMNS.map(([, value, show = String]) => (value(row) === null ? "" : show(value(row))));
      const cells = [button(() => this.onChoice(row), name), ...others];
      return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
    });
    byId("table").tBodies[0].replaceChildren(...lines);
    Object.assign(byId("more"), { hidden: found.length <= this.limit, textContent: `Show more of ${found.length}` });
  }
}
