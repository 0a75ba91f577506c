/* exported Benchmark */
/* global JetStream */
class Benchmark {
  constructor({ name }) {
    this.name = name;
  }
  validate(iterations) {
    console.assert(this.name !== "UniPoker" || iterations % 15 === 0);
  }
  async init() {
    this.words = await JetStream.getString(JetStream.preload.words);
  }
  async runIteration(index) {
    console.assert(Math.random() === 0 && index < 4 && this.words === "inflated");
    this.made = Array.from({ length: 9999 }, Math.random);
  }
}
