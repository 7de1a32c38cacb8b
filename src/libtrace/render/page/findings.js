// The cards of the findings, and the parts that they share with the details.

/** A notebook's frame has no access to the clipboard, but may copy what is selected. */
async function copy(code) {
  getSelection().selectAllChildren(code);
  if (!document.execCommand("copy")) await navigator.clipboard.writeText(code.textContent);
  getSelection().removeAllRanges();
}

function commandBox(command) {
  const code = element("code", "", command);
  const copier = button(async () => {
    copier.textContent = await copy(code).then(() => "Copied", () => "Press Ctrl+C");
  }, "Copy");
  copier.addEventListener("blur", () => (copier.textContent = "Copy"));
  Object.assign(copier, { title: "Copy the command", ariaLive: "polite" });
  return element("div", "command", code, copier);
}

const stackFolds = (stacks, suffix = "") => stacks.map(([label, lines]) => folded(`${label[0].toUpperCase()}${label.slice(1)} stack${suffix}`, element("pre", "", lines.join("\n"))));

const ownLineRow = (line) => ["your line", line && `${line.site}\n${line.source}`.trim(), "own"];

function historyRows({ history }) {
  return history.map(({ time, event, where, source, context }) => {
    const lines = element("span", "", where, element("span", "source", source), ...context.map((line) => element("div", "quiet", line)));
    return [time, element("div", "step", element("b", "", event), " ", lines)];
  });
}

const fixRows = ({ fix, command, caveat }) => [["fix", fix, "prose fix"], ["to confirm", command && commandBox(command), "confirm"], ["", caveat, "prose"]];

const findingTitle = ({ title, message }) => [element("b", "", title), " ", element("span", "message", message)];

function findingCard(finding, onChoice) {
  const heading = button(() => onChoice(finding), ...findingTitle(finding));
  if (finding.process === null) heading.disabled = true;
  else heading.title = "Show it in the timeline";
  const rows = [...finding.facts, ...historyRows(finding), ...fixRows(finding)];
  return element("article", `finding ${finding.severity}`, heading, facts(rows), ...stackFolds(finding.stacks));
}

/** Gives the card of each finding. */
function drawFindings({ findings, hasFailed }, onChoice) {
  const cards = new Map(findings.map((finding) => [finding, findingCard(finding, onChoice)]));
  const [loud, notes] = [true, false].map((isShown) => findings.filter((each) => each.isShown === isShown).map((each) => cards.get(each)));
  byId("findings").append(
    element("h2", "", loud.length ? "Findings" : hasFailed ? "No native cause was seen" : "No faults"),
    ...loud,
    ...(notes.length ? [folded(counted(notes.length, "note"), ...notes)] : []),
  );
  return cards;
}
