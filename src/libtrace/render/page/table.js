// The table of libraries.

const TABLE_STEP = 100;
// Each has what it is sorted by, and how that is shown.
const COLUMNS = [
  { heading: "Library", value: ({ library }) => library.name },
  { heading: "Package", value: ({ library }) => library.package },
  { heading: "Process", value: ({ process }) => process.label },
  { heading: "Loaded", value: ({ start }) => start, show: (time, { library }) => (library.isInherited ? "inherited" : seconds(time)) },
  { heading: "Load took", value: ({ library }) => library.duration ?? null, show: span, isLargestFirst: true },
  { heading: "Loaded at", value: ({ library }) => library.loadSite },
  { heading: "Unloaded", value: ({ library, stay }) => stay?.time ?? library.end ?? null, show: endingCell },
];

function endingCell(time, { library, stay }) {
  if (stay) return `closed at ${seconds(time)}, but stayed`;
  return library.ending === "exec" ? `ended at the exec, ${seconds(time)}` : seconds(time);
}

class LibraryTable {
  constructor(rows, onChoice) {
    Object.assign(this, { rows, onChoice, limit: TABLE_STEP, matches: null, order: null });
    this.headings = COLUMNS.map(({ heading }, column) => element("th", "", button(() => this.sort(column), heading)));
    byId("table").tHead.append(element("tr", "", ...this.headings));
    byId("more").addEventListener("click", () => {
      this.limit *= 2;
      this.draw();
    });
    this.draw();
  }

  sort(column) {
    const { value, isLargestFirst } = COLUMNS[column];
    const sign = { ascending: -1, descending: 1 }[this.headings[column].ariaSort] ?? (isLargestFirst ? -1 : 1);
    this.headings.forEach((heading, at) => (heading.ariaSort = at !== column ? null : sign > 0 ? "ascending" : "descending"));
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    this.order = (first, second) => {
      const [left, right] = [value(first), value(second)];
      if (left === null || right === null) return (left === null) - (right === null);
      return sign * (typeof left === "string" ? compare(left, right) : left - right);
    };
    this.draw();
  }

  line(row) {
    const cells = COLUMNS.map(({ value, show = String }, column) => {
      const text = value(row) === null ? "" : show(value(row), row);
      return Object.assign(element("td", "", column ? text : link(() => this.onChoice(row), text)), { title: text });
    });
    return element("tr", "", ...cells);
  }

  /** What a fork only inherited would repeat its parent's lines, so it takes a search to list that. */
  draw() {
    const found = this.rows.filter(this.matches ?? (({ library, stay }) => !library.isInherited || library.ending || stay));
    if (this.order) found.sort(this.order);
    byId("table").tBodies[0].replaceChildren(...found.slice(0, this.limit).map((row) => this.line(row)));
    Object.assign(byId("more"), { hidden: found.length <= this.limit, textContent: `Show more of ${found.length}` });
  }
}
