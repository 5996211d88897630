// Every action is confirmed in a dialog, which stays open with the error if it fails.

/** @import {View} from "../lib/dom.js" */

import { ApiError } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { refresh } from "../lib/live.js";
import { button } from "../parts/controls.js";
import { empty, errorNotice, notice } from "../parts/layout.js";

const RESULT_TIME = 10_000;

const results = document.body.appendChild(document.createElement("div"));
results.className = "results";
results.setAttribute("role", "status");
let resultTimer = 0;

/** @param {View} result */
function report(result) {
  patch(results, result);
  clearTimeout(resultTimer);
  resultTimer = setTimeout(() => patch(results, undefined), RESULT_TIME);
}

/**
 * @param {object} action
 * @param {string} action.title
 * @param {View} action.text What it will do.
 * @param {View} [action.fields]
 * @param {Promise<View>} [action.preview] What it will change.
 * @param {string} action.verb
 * @param {(field: (name: string) => string) => Promise<string>} action.run Gives what to tell the operator.
 */
export function confirmAction({ title, text, fields, preview, verb, run }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  /** @type {{busy: boolean, preview: View, error?: ApiError}} */
  const state = { busy: false, preview: preview && empty("Loading…") };

  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    if (state.busy || !(event.target instanceof HTMLFormElement)) return;
    const form = new FormData(event.target);
    update({ busy: true, error: undefined });
    try {
      const result = await run((name) => /** @type {string | null} */ (form.get(name))?.trim() ?? "");
      dialog.close();
      report(notice("good", result));
    } catch (thrown) {
      const error = ApiError.from(thrown);
      if (error.unanswered) error.message += ", so this may or may not have been done";
      if (error.refused) dialog.close();
      if (dialog.open) update({ busy: false, error });
      else report(errorNotice(error));
    }
    refresh();
  }

  /** @param {Partial<typeof state>} changes */
  function update(changes) {
    Object.assign(state, changes);
    const buttons = [
      button(state.busy ? "Close" : "Cancel", () => dialog.close()),
      h("button.primary", { type: "submit", "aria-disabled": state.busy && "true" }, state.busy ? "Working…" : verb),
    ];
    const form = h(
      "form",
      { on: { submit: (event) => void submit(event) } },
      h("h2", { id: "dialog-title" }, title),
      h("p", { id: "dialog-text" }, text),
      state.preview && h("div.preview", {}, state.preview),
      fields,
      h("div", { role: "alert" }, state.error && errorNotice(state.error)),
      h("div.buttons", {}, buttons),
    );
    patch(dialog, form);
  }

  dialog.setAttribute("aria-labelledby", "dialog-title");
  dialog.setAttribute("aria-describedby", "dialog-text");
  dialog.addEventListener("close", () => dialog.remove());
  update({});
  dialog.showModal();
  preview?.then(
    (view) => update({ preview: view }),
    (error) => update({ preview: errorNotice(ApiError.from(error)) }),
  );
}

/**
 * @param {string} label
 * @param {import("../lib/dom.js").Props} input
 */
export function textField(label, input) {
  return h("label.field", {}, label, h("input", { type: "text", autocomplete: "off", ...input }));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {[value: string, text: string][]} options
 */
export function selectField(label, name, options) {
  const all = options.map(([value, text]) => h("option", { value }, text));
  return h("label.field", {}, label, h("select", { name }, all));
}
