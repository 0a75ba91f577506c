// The names that the scripts in this folder share.

/** One benchmark of a subtest. Each function may return a promise. */
interface Part {
  name: string;
  /** Gives true if each iteration needs `prepare` before it, which is not timed. */
  setup(): unknown;
  prepare?(): unknown;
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

/** Where a shell's commands come from, and where their replies go. */
interface Conversation {
  /** Gives a command as JSON, or null after the last. */
  nextLine(): string | null;
  answer(reply: Reply): void;
}

/** Where a user's code is. driver/jitcost/workloads/sources.py makes it. */
interface Entry {
  form: "script" | "commonjs" | "module" | "page" | "wasm";
  /** The entry's name within the folder. */
  file: string;
  /** The folder on disk, for a shell. */
  folder: string;
  export: string;
  arguments: string[];
  /** Those of its files that mention WebAssembly, within the folder. */
  loaders?: string[];
}

/** One benchmark of a JetStream test, as driver/modules/jetstream.cjs describes it. */
interface JetStreamPart {
  name: string;
  /** What its class is constructed with, and the iterations that JetStream itself runs. */
  options: object;
  iterations: number;
  /** Whether its iteration is buildStdlib() and run(), in place of runIteration(). */
  inTwoSteps: boolean;
  browser: JetStreamScripts;
  shell: JetStreamScripts;
}

interface JetStreamScripts {
  /** The source of what JetStream's driver evaluates first, and then the test's files. */
  prelude: string[];
  files: string[];
}

/** A global object of its own, in the same thread. */
interface Realm {
  global: any;
  load(file: string): unknown;
  /** Evaluates source as a script, so that its `let` and `class` are global too. */
  evaluate(source: string): void;
}

interface Host {
  realm(): Realm;
  load(file: string): unknown;
  /** Resolves once every rejection so far has been reported. */
  settle(): Promise<unknown>;
  /**
   * Comes before the user's code. It returns a function that gives the name of a file beside that
   * code, as the functions below take it.
   */
  enter(entry: Entry): (name: string) => string;
  read(file: string): string;
  bytes(file: string): Uint8Array;
  /** Evaluates a script at once, in the global scope. */
  include(file: string): void;
  import(file: string): Promise<any>;
}

/** A user's code, whatever its form. Each function may return a promise. */
interface Subject {
  run(): unknown;
  /** All that `run` does, but for the user's work. */
  idle?(): unknown;
  /** Whether there is a class Benchmark beside its run(). */
  ambiguous?: boolean;
  setup?(): unknown;
  /** After `setup`, it tells whether `prepare` has to come before each call. */
  prepares?(): boolean;
  prepare?(): unknown;
  check?(result: unknown): unknown;
  teardown?(): unknown;
}

interface Harness {
  operations: Record<string, (command: any) => unknown>;
  handle(command: { op: string }): Promise<Reply>;
  repeat(run: () => unknown, receiver: unknown, count: number): unknown;
  /** Makes a part of a subject. script.js defines it. */
  partOf(name: string, load: () => Subject | Promise<Subject>): Part;
  /** Drives a class as JetStream does. script.js defines it. */
  subjectOfClass(
    Benchmark: any,
    options: object,
    runIteration: (instance: any, index: number) => unknown,
  ): Subject;
  garbage?: unknown;
  /** Whether an error outside a command, such as a timer's or a Worker's, fails the page. */
  strict?: boolean;
  /**
   * A host calls them with such an error, and with the reason of a rejection that nothing handled.
   */
  fail(error: unknown): void;
  rejected(reason: unknown): void;
  /**
   * What the workload was seen to do: the files that it read from disk, the Workers and the
   * polyfills that it used.
   */
  used: { files: string[]; workers: number; polyfills: string[] };
  /**
   * Each is the body of a function that returns those globals. driver/modules/polyfills.cjs makes
   * them.
   */
  polyfills: { names: string[]; body: string }[];
  /** In a shell, it supplies what that file needs before it is loaded. */
  prepareFor?(file: string, locate: (name: string) => string): void;
  /** In a standalone folder: what takes the driver's place, and the state of the arm. */
  conversation?: Conversation;
  wanted: Record<"options" | "variables" | "collector", Record<string, unknown>>;
  host: Host;
  workload: {
    subject?: Subject;
    parts(subtest: string): Part[] | Promise<Part[]>;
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
