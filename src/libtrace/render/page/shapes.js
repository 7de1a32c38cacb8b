// The bars and marks of one row.

const NARROWEST_BAR = 1; // pixels, as are the next
const NARROWEST_LABEL = 34;
const TALLEST_BAR = 18;

class Shapes {
  /** `targets` tells what a click on a shape stands for, where that is not its row. */
  constructor(axis, width, chosenFinding) {
    Object.assign(this, { axis, width, chosenFinding, targets: new Map() });
  }

  /** A list of one, or of none if it is out of view. A label that has no room for its ellipsis is left out. */
  bar(className, title, start, end, { label, share, target } = {}) {
    const [from, to] = [start, end].map((time) => this.axis.x(time));
    if (to < 0 || from > 1) return [];
    const [left, right] = [Math.max(0, from), Math.min(1, to)];
    const made = element("div", `bar ${className}`);
    if (label && (right - left) * this.width >= NARROWEST_LABEL) made.append(element("span", "", label));
    made.title = title;
    Object.assign(made.style, { left: `${left * 100}%`, width: `${(right - left) * 100}%` });
    if (share !== undefined) made.style.height = `${share * TALLEST_BAR}px`;
    if (target) this.targets.set(made, target);
    return [made];
  }

  mark(className, title, time, target) {
    const x = this.axis.x(time);
    if (x < 0 || x > 1) return [];
    const made = Object.assign(element("div", `mark ${className}`), { title });
    made.style.left = `${x * 100}%`;
    if (target) this.targets.set(made, target);
    return [made];
  }

  process({ process, forks, execs, findings }) {
    const phase = ([name, time], at) => {
      const end = process.phases[at + 1]?.[1] ?? process.end;
      return this.bar("phase", `${name}, from ${seconds(time, 6)}`, time, end, { label: name.replace("python-", "") });
    };
    const found = ({ finding, time }) => {
      const className = finding.severity + (finding === this.chosenFinding ? " chosen" : "");
      return this.mark(className, `${finding.title}: ${finding.message}`, time, { finding });
    };
    return [
      ...this.bar("", process.title, process.start, process.end),
      ...process.phases.flatMap(phase),
      ...forks.flatMap((row) => this.mark("fork", `fork of ${row.process.pid}`, row.process.start, { row })),
      ...execs.flatMap((time) => this.mark("exec", `exec at ${seconds(time)}: another program took over the process`, time)),
      ...findings.flatMap(found),
    ];
  }

  /** A suite has many thousands, so of those that share a pixel, only the first is drawn. */
  marks({ marks }) {
    let drawnTo = -Infinity;
    return marks.flatMap((mark) => {
      const right = this.axis.x(mark.end) * this.width;
      if (right < drawnTo + NARROWEST_BAR) return [];
      drawnTo = right;
      const label = mark.kind === "test" ? mark.label.replace(/^[^[]*::/, "") : mark.label;
      return this.bar("span", mark.label, mark.start, mark.end, { label, target: { mark } });
    });
  }

  /** Each value holds until the next. */
  steps(sizes, process, valueOf, labelOf) {
    const most = sizes.reduce((top, size) => Math.max(top, valueOf(size)), 1);
    return sizes.flatMap((size, at) => {
      const [label, end] = [labelOf(size), sizes[at + 1]?.time ?? process.end];
      return this.bar("level", `${label} at ${seconds(size.time)}`, size.time, end, { share: valueOf(size) / most });
    });
  }

  pool({ sizes, process }) {
    return this.steps(sizes, process, (size) => size.threads, (size) => counted(size.threads, "thread"));
  }

  memory({ process }) {
    return this.steps(process.memory, process, (size) => size.bytes, (size) => size.label);
  }

  package({ name, start, end }) {
    return this.bar("", name, start, end);
  }

  library({ library, start, end, stay }) {
    const kind = { unload: "unloaded", exec: "replaced" }[library.ending] ?? (library.isInherited ? "inherited" : "");
    if (!stay) return this.bar(kind, library.path, start, end);
    const title = `closed at ${seconds(stay.time)}, but it stayed loaded: ${stay.reason}`;
    return [...this.bar(kind, library.path, start, stay.time), ...this.bar("stayed", title, stay.time, end)];
  }
}
