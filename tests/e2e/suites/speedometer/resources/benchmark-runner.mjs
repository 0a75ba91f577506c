const afterFrame = (work) =>
  new Promise((done) =>
    requestAnimationFrame(() => {
      work();
      setTimeout(done);
    }),
  );

export class BenchmarkRunner {
  constructor([suite], client) {
    Object.assign(this, { suite, client });
  }

  async runMultipleIterations() {
    const { suite, client } = this;
    const frame = Object.assign(document.createElement("iframe"), {
      src: `resources/${suite.url}`,
    });
    await new Promise((loaded) => (document.body.appendChild(frame).onload = loaded));
    for (const step of suite.disabled ? [] : suite.tests) {
      await client.willRunTest(suite, step);
      await afterFrame(() => step.run(frame.contentWindow));
      await client.didRunTest(suite, step);
    }
    frame.remove();
    await client.didFinishLastIteration();
  }
}
