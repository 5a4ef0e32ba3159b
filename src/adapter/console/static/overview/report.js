// The form that downloads the spending report.

import { download, queryString } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { errorState, field } from "../shared/widgets.js";

const GROUPS = ["key", "agent", "user", "day"];
const FORMATS = { csv: "CSV", json: "JSON" };

/** The report is of the key that is `chosen` on the page, if there is one. */
export function reportForm(chosen) {
  const [from, to] = [0, 1].map(() => h("input", { type: "date", required: true, max: "9999-12-31" }));
  const groups = GROUPS.map((value) => h("input", { type: "checkbox", value, checked: value === "key" }));
  const format = h(
    "select",
    Object.entries(FORMATS).map(([value, label]) => h("option", { value }, label)),
  );
  const [title, problem] = [h("h3"), h("div")];
  let isBusy = false;

  async function save() {
    const by = groups.filter((it) => it.checked).map((it) => it.value);
    if (!by.length) throw new Error("Tick at least one box under “A row for each”.");
    if (from.value > to.value) throw new Error("The first day must not be after the last.");
    const query = { from: from.value, to: to.value, by: by.join(), format: format.value, key: chosen.key };
    await download(`report${queryString(query)}`, `spending-${query.from}-to-${query.to}.${query.format}`);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    fill(problem);
    await save().catch((error) => fill(problem, errorState(error)));
    isBusy = false;
  }

  return {
    element: h(
      "form.report",
      { "aria-label": "Report", onsubmit },
      title,
      field("From", from),
      field("To", to),
      h(
        "fieldset",
        h("legend", "A row for each"),
        groups.map((box) => h("label", box, box.value)),
      ),
      field("Format", format),
      h("button.button", "Download"),
      problem,
    ),
    draw({ now }) {
      // The days follow the server's clock until they are edited. To set one anew would disturb typing.
      const today = new Date(now * 1000).toISOString().slice(0, 10);
      if (to.defaultValue !== today) [from.defaultValue, to.defaultValue] = [`${today.slice(0, 8)}01`, today];
      title.textContent = chosen.key ? `Report for the key ${chosen.key}` : "Report";
    },
  };
}
