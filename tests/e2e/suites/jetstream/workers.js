/* exported Benchmark */
const source =
  "let sum = 1.5; " +
  "for (let step = 0; step < 1e7; step++) sum = Math.sqrt(sum + step); postMessage(sum);";

class Benchmark {
  async runIteration() {
    const worker = new Worker(URL.createObjectURL(new Blob([source])));
    await new Promise((done) => (worker.onmessage = done));
    worker.terminate();
  }
}
