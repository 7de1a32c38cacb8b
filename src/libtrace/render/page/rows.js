// The tree of rows: processes, what each holds, and the libraries of each package.

const FEW_LIBRARIES = 12;
const FEW_PROCESSES = 4;

/** Forks share the records of what they inherit, so whatever is one process's own stands in the row. */
function libraryRow(library, process) {
  const [start, end] = [library.start ?? process.start, library.end ?? process.end];
  return { kind: "library", name: library.name, library, process, start, end, parent: null, stay: null };
}

function groupRow(title, children, root) {
  const { process } = root;
  const group = { kind: "package", title, name: `${title} (${children.length})`, process, parent: root, children };
  for (const row of children) row.parent = group;
  group.start = children.reduce((start, row) => Math.min(start, row.start), Infinity);
  group.end = children.reduce((end, row) => Math.max(end, row.end), 0);
  group.isOpen = root.libraries.length <= FEW_LIBRARIES || children.some((row) => row.library.ending === "unload" || row.stay);
  return group;
}

function processRow(process, inherited) {
  const root = { kind: "process", name: process.name, process, forks: [], findings: [] };
  const [own, others] = [process.libraries, inherited].map((each) => each.map((library) => libraryRow(library, process)));
  root.libraries = own.concat(others);
  root.execs = [...new Set(own.filter((row) => row.library.ending === "exec").map((row) => row.end))];
  for (const stay of process.stays) if (stay.library !== null) root.libraries[stay.library].stay = stay;
  const child = (kind, name, more) => ({ kind, name, process, parent: root, ...more });
  root.children = [
    ...[...Map.groupBy(process.marks, (mark) => mark.kind)].map(([kind, marks]) => child("marks", `${kind}s (${marks.length})`, { marks })),
    ...process.memory.slice(-1).map(({ label }) => child("memory", `memory (${label})`)),
    ...process.pools.map(([name, sizes]) => child("pool", `threads of ${name}`, { sizes })),
    ...(others.length ? [groupRow("inherited at the fork", others, root)] : []),
    ...[...Map.groupBy(own, (row) => row.library.package || "no package")].map(([name, rows]) => groupRow(name, rows, root)),
  ];
  return root;
}

function processRows({ processes, findings, first, inherited, inheritances }) {
  const lists = inheritances.map((numbers) => numbers.map((number) => inherited[number]));
  const roots = processes.map((process) => processRow(process, lists[process.inheritance]));
  roots.forEach((root, number) => {
    root.isOpen = first === null ? number === 0 || roots.length <= FEW_PROCESSES : number === first;
    roots[root.process.forkedFrom]?.forks.push(root);
  });
  // A finding has the time of its first process alone. Notes come first, so that they cover no error.
  for (const finding of findings.toReversed()) {
    const isNote = finding.severity === "note";
    if (finding.process === null || (isNote && finding.time === null)) continue;
    const root = roots[finding.process];
    root.findings.push({ finding, time: finding.time ?? root.process.end });
    for (const other of isNote ? [] : finding.others) roots[other].findings.push({ finding, time: processes[other].end });
  }
  return roots;
}

const rootOf = (row) => (row.parent ? rootOf(row.parent) : row);

function remarkOn({ library, stay }) {
  if (stay) return "stayed";
  return library?.ending === "exec" ? "until exec" : "";
}

/** Gives the test of a library's row, or null if nothing is searched for. */
function matcher(text, stacks) {
  const [wanted, known] = [text.trim().toLowerCase(), new Map()];
  const isLine = /:\d+$/.test(wanted); // line 3 is not line 30
  const has = (each) => each?.toLowerCase()[isLine ? "endsWith" : "includes"](wanted) ?? false;
  // Only a whole name, or "rank 1" would find rank 10, and "cuda" all that ran on a host called cuda-01.
  const isNamed = ({ pid, rank, host, label }) => [`${pid}`, rank !== null && `rank ${rank}`, host.toLowerCase(), label.toLowerCase()].includes(wanted);
  const fits = (library) => {
    const ownSites = [library.loadStacks, library.unloadStacks].map((number) => stacks[number]?.ownLine?.site);
    return [library.name, library.path, library.package, library.loadSite, library.unloadSite, ...ownSites].some(has);
  };
  const matches = ({ library, process, stay }) => {
    if (!known.has(library)) known.set(library, fits(library));
    return known.get(library) || has(stay?.site) || isNamed(process);
  };
  return wanted ? matches : null;
}
