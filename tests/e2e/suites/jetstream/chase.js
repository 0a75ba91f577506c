/* exported Benchmark */
const order = new Int32Array(4096).map((_, index) => (index * 7 + 1) % 4096);

class Benchmark {
  constructor({ name }) {
    this.name = name;
    this.prepared = this.ran = 0;
  }
  prepareForNextIteration() {
    let sum = 1.5;
    for (let step = 0; step < 2e6; step++) sum = Math.sqrt(sum + step);
    this.sum = sum;
    this.prepared++;
  }
  runIteration() {
    let at = 0;
    for (let step = 0; step < 1e6; step++) at = order[at];
    this.at = at;
    this.ran++;
  }
  validate(iterations) {
    console.assert(
      this.prepared === iterations && this.ran === iterations,
      "each iteration is prepared once",
    );
    if (this.name === "Bad") throw new Error("Bad broke");
  }
}
