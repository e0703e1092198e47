// A camera's phrases: each one's live score, threshold, duration and zone, and how it was understood.

import { poll } from "./api.js";
import { KeyedList, element, fromTemplate, onEntry, repeat, setOptions, setText, setValue } from "./dom.js";
import { counted, duration, score } from "./format.js";
import { onMarkChange } from "./marks.js";
import { attempt, complain, toast } from "./toasts.js";

const OPEN_UP_TO = 4; // In a longer list, all but the first start folded.

export class PhraseList {
  #details = null;
  #marks = new Map();

  /** `edit(changes)` sends a change to the camera. */
  constructor(camera, edit) {
    const parts = (this.parts = fromTemplate("phrase-list"));
    this.root = parts.root;
    const isOpen = (text) => this.#details.list.length <= OPEN_UP_TO || text === this.#details.list[0].text;
    const make = ({ text }) => new PhraseRow(text, edit, isOpen(text));
    this.rows = new KeyedList(parts.rows, (phrase) => phrase.text, make);
    onEntry(parts.add, parts.problem, async ({ phrase }) => {
      parts.meaning.textContent = "";
      const { list } = await edit({ add: [phrase], drop_vocabulary: !parts.vocabulary.hidden && parts.replace.checked });
      const { meaning } = list.find(({ text }) => text === phrase);
      if (list.length > OPEN_UP_TO) parts.meaning.textContent = `“${phrase}” is added at the end. It means: ${meaning}`;
    });
    const loadMarks = async () => {
      this.#marks = new Map((await poll("camera/marks", { name: camera })) ?? this.#marks);
      this.#showMarks();
    };
    onMarkChange(this.root, loadMarks);
    repeat(this.root, 10_000, loadMarks);
  }

  #showMarks() {
    for (const [text, row] of this.rows.views) row.showMarks(this.#marks.get(text) ?? []);
  }

  update(details) {
    const { parts } = this;
    this.#details = details;
    const zones = Object.keys(details.settings.zones ?? {});
    this.rows.show(details.list.map((phrase) => ({ ...phrase, zones, usual: details.settings.threshold })));
    this.#showMarks();
    parts.none.hidden = details.list.length > 0;
    parts.vocabulary.hidden = !details.uses_vocabulary;
    setText(parts.count, details.list.length.toLocaleString());
  }

  showReadings(readings) {
    for (const [text, row] of this.rows.views) row.showReading(readings.get(text));
  }
}

class PhraseRow {
  #phrase = null;
  #marks = [];
  /** The threshold that the camera last said it uses. */
  #inUse = null;
  /** One that is being chosen or saved. */
  #trial = null;

  constructor(text, edit, isOpen) {
    const parts = (this.parts = fromTemplate("phrase"));
    Object.assign(this, { root: parts.root, text, edit });
    parts.text.textContent = text;
    parts.remove.ariaLabel = parts.remove.title = `Stop looking for ${text}`;
    parts.slider.ariaLabel = `Threshold of ${text}`;
    this.#fold(!isOpen);
    parts.toggle.onclick = () => this.#fold(!parts.rule.hidden);
    parts.remove.onclick = () => this.#remove();
    const slid = () => Math.max(parts.slider.valueAsNumber, 0.01); // 0 would mean the default.
    parts.slider.oninput = () => this.#try(slid());
    parts.slider.onchange = () => this.#save({ threshold: slid() });
    parts.threshold.oninput = () => parts.threshold.validity.valid && parts.threshold.value && this.#try(parts.threshold.valueAsNumber);
    parts.threshold.onchange = () => this.#saveNumber(parts.threshold, "threshold", "A threshold is a number from 0.01 to 1.");
    parts.duration.oninput = () => this.#showOutcome();
    parts.duration.onchange = () => this.#saveNumber(parts.duration, "min_duration", "A duration is a number of seconds from 0 to 86,400.");
    parts.zone.onchange = () => this.#save({ zone: parts.zone.value || null });
    parts.usual.onclick = () => this.#save({ threshold: null });
  }

  update(phrase) {
    const { parts } = this;
    this.#phrase = phrase;
    this.root.classList.toggle("refused", Boolean(phrase.refusal));
    setText(parts.refusal, phrase.refusal && `Not watched. ${phrase.refusal}`);
    setText(parts.meaning, phrase.meaning && `Understood as: ${phrase.meaning}.`);
    parts.toggle.title = phrase.meaning;
    setValue(parts.duration, String(phrase.min_duration));
    setOptions(parts.zone, [["", "Whole picture"], ...phrase.zones.map((name) => [name, name])], phrase.zone ?? "");
    parts.usual.hidden = phrase.threshold === null;
    this.#showThreshold();
  }

  showReading(reading) {
    this.#inUse = reading?.threshold ?? this.#inUse;
    setText(this.parts.score, reading ? score(reading.score) : "–");
    this.root.style.setProperty("--score", reading?.score ?? 0);
    this.root.classList.toggle("over", Boolean(reading) && reading.score >= this.#threshold);
    this.#showThreshold();
  }

  showMarks(marks) {
    this.#marks = marks;
    const dots = this.#marks.map((mark) => {
      const dot = element("i", { className: mark.verdict, title: `Marked ${mark.verdict}, and now scores ${score(mark.corrected_score)}` });
      dot.style.left = `${100 * mark.corrected_score}%`;
      return dot;
    });
    this.parts.dots.replaceChildren(...dots);
    this.#showOutcome();
  }

  /** Null while it is the model's own and no frame has told what that is. */
  get #threshold() {
    return this.#trial ?? (this.#phrase.threshold || this.#inUse || this.#phrase.usual || null);
  }

  #fold(isFolded) {
    this.parts.rule.hidden = isFolded;
    this.parts.toggle.ariaExpanded = !isFolded;
  }

  #try(threshold) {
    this.#trial = threshold;
    this.#showThreshold();
  }

  #showThreshold() {
    const threshold = this.#threshold;
    this.parts.slider.value = threshold ?? 0.5;
    setValue(this.parts.threshold, threshold === null ? "" : String(Number(threshold.toFixed(3))));
    this.#showOutcome();
  }

  /** An estimate, from each mark's best score and its event's length. */
  #showOutcome() {
    const [threshold, seconds] = [this.#threshold, this.parts.duration.valueAsNumber || 0];
    if (threshold === null || !this.#marks.length) {
      setText(this.parts.outcome, this.#marks.length ? "" : "Mark some of its events right or wrong to see what a threshold would do.");
      return;
    }
    const passes = (mark) => mark.corrected_score >= threshold && (mark.duration ?? Infinity) >= seconds;
    const share = (verdict, words, test) => {
      const marks = this.#marks.filter((mark) => mark.verdict === verdict);
      return marks.length && `${words} ${marks.filter(test).length} of ${counted(marks.length, `${verdict} event`)}`;
    };
    const shares = [share("right", "kept", passes), share("wrong", "stopped", (mark) => !passes(mark)), share("missed", "found", passes)];
    const outcome = new Intl.ListFormat("en").format(shares.filter(Boolean));
    setText(this.parts.outcome, `${score(threshold)} for ${duration(seconds)} would have ${outcome}.`);
  }

  #saveNumber(field, key, rule) {
    if (field.validity.valid) return this.#save({ [key]: field.value === "" ? null : field.valueAsNumber }, field);
    complain(rule);
    this.#trial = null;
    this.#showThreshold();
    field.value = field.defaultValue;
  }

  async #save(rule, field) {
    const [trial, typed] = [this.#trial, field?.value];
    await attempt(() => this.edit({ rules: { [this.text]: rule } }));
    if (this.#trial === trial) this.#trial = null;
    this.update(this.#phrase);
    if (field && field.value === typed) field.value = field.defaultValue;
  }

  #remove() {
    const { text, threshold, min_duration, zone, refusal } = this.#phrase;
    const undo = () => this.edit({ add: [text], rules: { [text]: { threshold, min_duration, zone } } });
    attempt(async () => {
      await this.edit({ remove: [text] });
      toast(`No longer looking for “${text}”.`, refusal ? undefined : undo);
    });
  }
}
