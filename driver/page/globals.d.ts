// The names that the scripts in this folder share.

/** One benchmark of a subtest. Each function may return a promise. */
interface Part {
  name: string;
  setup(): unknown;
  run(iterations: number): unknown;
  /** As `run`, but with a function that does nothing. */
  empty?(iterations: number): unknown;
  teardown(): unknown;
}

interface Reply {
  result?: unknown;
  error?: string;
  hidden?: boolean;
}

interface Harness {
  operations: Record<string, (command: any) => unknown>;
  handle(command: { op: string }): Promise<Reply>;
  repeat(run: () => unknown, receiver: unknown, count: number): unknown;
  garbage?: unknown;
  /** A host calls it when a promise was rejected and nothing handled that. */
  rejected?(reason: unknown): void;
  /** `settle` resolves once every rejection so far has been reported. */
  host: { load(file: string): unknown; settle(): Promise<unknown> };
  workload: {
    parts(subtest: string): Part[];
    whole(subtests: string[]): Promise<unknown>;
  };
}

interface OctaneBenchmark {
  name: string;
  run(): void;
  Setup(): void;
  TearDown(): void;
}

declare var jitcost: Harness;
declare var BenchmarkSuite: {
  suites: { name: string; benchmarks: OctaneBenchmark[] }[];
  ResetRNG(): void;
  RunSuites(runner: Record<string, (name: string, value: string) => void>): void;
};
