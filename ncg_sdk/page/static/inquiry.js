// One photo, the facts stated about it, and their history. A change that the server refuses is not kept.

import { call } from "./api.js";

const GONE = 410;

export class Inquiry {
  #file;
  #handle;
  #history = [new Map()];
  #measuring;

  static async about(file, width, effects) {
    const { maxBytes } = await call("about");
    if (file.size > maxBytes) throw new Error(`The file is over ${maxBytes / 2 ** 20} MiB. Scale it down.`);
    const inquiry = new Inquiry();
    inquiry.name = file.name;
    inquiry.#file = new Blob([await file.arrayBuffer()]); // A copy, in case the file moves.
    await inquiry.#upload();
    await inquiry.measure({ effects }, width);
    return inquiry;
  }

  /** Values by concept, in the order that they were stated. */
  get facts() {
    return this.#history.at(-1);
  }

  get canUndo() {
    return this.#history.length > 1;
  }

  /** A value of undefined takes the fact back. */
  async state(concept, value, width) {
    if (this.facts.get(concept) === value) return;
    const facts = new Map(this.facts);
    if (value === undefined) facts.delete(concept);
    else facts.set(concept, value);
    await this.#move([...this.#history, facts], width);
  }

  /** Several facts as one step, which one undo takes back. */
  async stateAll(facts, width) {
    if (facts.length) await this.#move([...this.#history, new Map([...this.facts, ...facts])], width);
  }

  /** From now on, whether to measure `effects`, and on which `label` if not on the answer. */
  async measure(measuring, width) {
    await this.#move(this.#history, width, measuring);
  }

  async clear(width) {
    if (this.facts.size) await this.#move([...this.#history, new Map()], width);
  }

  async undo(width) {
    if (this.canUndo) await this.#move(this.#history.slice(0, -1), width);
  }

  async redraw(width) {
    await this.#move(this.#history, width);
  }

  async #upload() {
    ({ photo: this.#handle, preview: this.preview } = await call("look", this.#file));
  }

  async #move(history, width, measuring = this.#measuring) {
    const reason = () => call("reason", { photo: this.#handle, facts: [...history.at(-1)], width, ...measuring });
    this.view = await reason().catch(async (error) => {
      if (error.status !== GONE) throw error;
      await this.#upload();
      return reason();
    });
    this.#history = history;
    this.#measuring = measuring;
  }
}
