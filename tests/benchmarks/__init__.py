"""The project's own benchmarks and validation: `npm run bench`. No test runs them."""
