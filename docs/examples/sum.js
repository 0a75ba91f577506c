/* exported run, check */
const order = new Int32Array(1000).map((_, i) => (i * 7) % 1000);

function run() {
  let sum = 0;
  for (let i = 0; i < order.length; i++) sum += order[order[i]];
  return sum;
}

function check(sum) {
  return sum === 499500;
}
