// Builds elements. A string only ever becomes a text node.

const byId = (id) => document.getElementById(id);

function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function button(onClick, ...children) {
  const made = element("button", "", ...children);
  made.addEventListener("click", onClick);
  return made;
}

function facts(rows) {
  const known = rows.filter(([, text]) => text);
  return element("dl", "", ...known.flatMap(([label, text]) => [element("dt", "", label), element("dd", "", text)]));
}

const stackRows = (stacks) => stacks.map(([label, lines]) => [label, lines.join("\n")]);

const seconds = (time, digits = 3) => `${time.toFixed(digits)} s`;

function span(time) {
  if (time >= 1) return seconds(time, 2);
  return time >= 0.001 ? `${(time * 1e3).toFixed(1)} ms` : `${Math.round(time * 1e6)} \u00b5s`;
}
