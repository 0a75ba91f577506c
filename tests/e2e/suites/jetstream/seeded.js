/* exported Benchmark */
/* global JetStream */
class Benchmark {
  async init() {
    this.words = await JetStream.getString(JetStream.preload.words);
  }
  async runIteration(index) {
    console.assert(Math.random() === 0 && index < 4 && this.words === "inflated");
    this.made = Array.from({ length: 9999 }, Math.random);
  }
}
