// The form that writes one record. It sends what was typed as text, since parsing JSON here would round large numbers.
import { get, post } from "./api.js";
import { card, el, note, present } from "./elements.js";

const hint = (schema) => (schema ? `JSON, by ${schema.type} schema ${schema.id}` : "Text");

// produceForm returns a place that stays empty for a viewer who may not write. It calls written with each new record.
export function produceForm(topic, written) {
  const [path, place] = [`topics/${encodeURIComponent(topic)}`, el("div")];
  get(`${path}/form`).then(
    (schemas) => place.append(form(path, schemas, written)),
    (error) => error.status === 403 || place.append(card("Write a record", null, note(error.message, "bad"))));
  return place;
}

function form(path, schemas, written) {
  const key = el("input", { placeholder: `${hint(schemas.key)}; empty for no key`, spellcheck: "false" });
  const value = el("textarea", { rows: 4, placeholder: hint(schemas.value), spellcheck: "false" });
  const message = schemas.value?.message && el("input", { placeholder: schemas.value.message });
  const outcome = el("div", { role: "status" });
  const button = el("button", { type: "button", click: write }, "Write");

  async function write() {
    button.disabled = true;
    try {
      const record = await post(`${path}/records`, { key: key.value || null, value: value.value, message: message?.value });
      outcome.replaceChildren(note(`Written to partition ${record.partition} at offset ${record.offset}.`));
      written(record);
    } catch (error) {
      outcome.replaceChildren(note(error.message, "bad"));
    }
    button.disabled = false;
  }

  return card("Write a record", button, el("div.produce", present([
    el("label", "Key", key), el("label", "Value", value), message && el("label", "Message", message), outcome,
  ])));
}
