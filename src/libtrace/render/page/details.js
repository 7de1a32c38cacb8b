// The facts of whatever is chosen in the timeline.

const MOST_LISTED = 200;

const timeAndSite = (time, site) => seconds(time, 6) + (site ? `, at ${site}` : "");

function listed(items, rowOf) {
  const rest = items.length - MOST_LISTED;
  return facts([...items.slice(0, MOST_LISTED).map(rowOf), ["", rest > 0 && `and ${rest} more`, "prose"]]);
}

const part = (title, items, rowOf) => (items.length ? [element("h4", "", title), listed(items, rowOf)] : []);

class Details {
  constructor({ stacks, processes }, { onRow, onFinding }) {
    Object.assign(this, { stacks, processes, onRow, onFinding });
  }

  libraryList(title, rows) {
    const line = (row) => {
      const remarks = [row.library.duration && `took ${span(row.library.duration)}`, remarkOn(row)].filter(Boolean);
      return [seconds(row.start), element("span", "", link(() => this.onRow(row), row.name), " ", element("small", "", remarks.join(", ")))];
    };
    return part(title, rows, line);
  }

  findingList(root, found) {
    return part("Findings", found.toReversed(), ({ finding, time }) => [seconds(time), link(() => this.onFinding(finding, root), finding.message), "prose"]);
  }

  finding(finding, process) {
    const first = this.processes[finding.process];
    const shared = first !== process && `Several processes had this finding. The times below are those of ${first.name}.`;
    const rows = [ownLineRow(finding.ownLine), ["", shared, "prose"], ...historyRows(finding), ...fixRows(finding), ...finding.facts];
    return [element("h3", finding.severity, ...findingTitle(finding)), facts(rows), ...stackFolds(finding.stacks)];
  }

  library({ name, library, process, start, end, stay }) {
    const [load, unload] = [library.loadStacks, library.unloadStacks].map((number) => this.stacks[number]);
    const inherited = `by a parent${library.loadSite ? `, at ${library.loadSite}` : ""}; inherited at the fork, ${seconds(start, 6)}`;
    const endings = {
      unload: ["unloaded", timeAndSite(end, library.unloadSite)],
      exec: ["ended", `at the exec, ${seconds(end, 6)}, when another program took over the process`],
    };
    const rows = [
      ownLineRow(load?.ownLine),
      ["loaded", library.isInherited ? inherited : timeAndSite(start, library.loadSite)],
      ["load took", library.duration && span(library.duration)],
      ["closed", stay && timeAndSite(stay.time, stay.site)],
      ["stayed", stay?.reason],
      endings[library.ending] ?? ["unloaded", "never"],
      ["path", library.path],
      ["package", library.package],
      ["process", process.title],
    ];
    const stacks = [...stackFolds(load?.lines ?? [], " of the load"), ...stackFolds(unload?.lines ?? [], " of the unload")];
    return [element("h3", "", name), facts(rows), ...stacks];
  }

  package({ title, children, process }) {
    return [element("h3", "", title), ...this.libraryList(counted(children.length, "library", "libraries"), children), facts([["process", process.title]])];
  }

  process(root) {
    const { process, execs, findings } = root;
    const rows = [
      ["process", process.title],
      [process.forkedFrom === null ? "started" : "forked", timeAndSite(process.start, process.forkSite)],
      ...execs.map((time) => ["exec", seconds(time, 6)]),
    ];
    const shutdown = part("Order of shutdown", process.shutdown, ([time, what]) => [seconds(time, 4), what]);
    return [element("h3", "", root.name), facts(rows), ...this.findingList(root, findings), ...shutdown];
  }

  pool({ name, sizes }) {
    return [element("h3", "", name), listed(sizes, ({ time, threads }) => [seconds(time), counted(threads, "thread")])];
  }

  memory({ process }) {
    const sizes = process.memory.map(({ time, label }) => [seconds(time), label]);
    const remark = "The trace has only the large new peaks of the memory in use, and the last size before a kill.";
    return [element("h3", "", "Memory"), facts([...sizes, ["limit", process.memoryLimit]]), element("p", "quiet", remark)];
  }

  /** The last ones, since a run that fails ends in the one that matters. */
  marks(row) {
    const latest = row.marks.slice(-MOST_LISTED);
    const remark = latest.length < row.marks.length ? [element("p", "quiet", `These are the last ${latest.length}.`)] : [];
    return [element("h3", "", row.name), ...remark, listed(latest, (mark) => [seconds(mark.start), link(() => this.onRow(row, { mark }), mark.label)])];
  }

  mark(mark, row) {
    const [{ label, start, end }, root] = [mark, rootOf(row)];
    const isDuring = (time) => time >= start && time <= end;
    const loaded = root.libraries.filter((row) => !row.library.isInherited && isDuring(row.start));
    return [
      element("h3", "", label),
      facts([["began", seconds(start, 6)], ["lasted", span(end - start)]]),
      link(() => this.onRow(row, { mark }), "Zoom to it"),
      ...this.findingList(root, root.findings.filter(({ time }) => isDuring(time))),
      ...this.libraryList("Loaded during it", loaded),
    ];
  }

  draw(row, { finding, mark }) {
    const parts = finding ? [this.finding(finding, row.process)] : [];
    if (mark) parts.push(this.mark(mark, row));
    else if (!finding || row.library) parts.push(this[row.kind](row));
    byId("details").replaceChildren(...parts.map((children) => element("div", "", ...children)));
    byId("details").scrollTop = 0;
  }
}
