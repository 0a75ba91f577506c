const steps = [
  { name: "Computing", run: (page) => page.compute() },
  { name: "Growing", run: (page) => page.grow() },
];
const broken = { name: "Breaking", run: () => document.querySelector("#Bad-broke").click() };

export const Suites = [
  { name: "Good", url: "app.html", tests: steps },
  { name: "Bad", url: "app.html", tests: [...steps, broken], disabled: true },
];
