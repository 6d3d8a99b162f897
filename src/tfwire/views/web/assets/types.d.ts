// What the page asks of its source of data, and what it gets. The server and a report give the same answers.

type Numbers = Float64Array;
type Interval = [number, number];
type Point = { x: number; y: number };
type Child = Node | string | number | false | null | undefined | Child[];
type FrameKind = "histograms" | "images" | "audio" | "text" | "pr_curves";
type Kind = "scalars" | FrameKind;
type Statistic = "last" | "min" | "max";
type Hparam = string | number | boolean | null;
type Progress = { done: number; total: number } | null;

interface ListedRun {
  id: number;
  name: string;
  /** The name of its group of seeds. */
  setting: string;
  /** Such as "validation", where the parts of one trial log the same tags. */
  part: string;
  /** The same for folders that are one training run: its parts, and its resumes. */
  trial: number;
}

/** A checkpoint, memory record or data set. */
interface ListedFile {
  label: string;
  bytes: number | null;
  details: string | number;
  flawed?: number | null;
  finding?: string | null;
  exact?: boolean;
}

interface Catalogue {
  title: string;
  /** Differs for each server process. Run ids hold within one. */
  instance: string;
  version: number;
  loading: Progress;
  runs: ListedRun[];
  /** What the runs' settings go by, in words. */
  grouping: string;
  grouped: boolean;
  hparams: { name: string; values: Hparam[] }[];
  /** Distinct sets of run ids. Each tag has the number of one. */
  sets: number[][];
  tags: Partial<Record<Kind, Record<string, number>>>;
  /** The tags that runs are usually compared by. */
  usual: string[];
  undrawn: string[];
  checkpoints: ListedFile[];
  memory: ListedFile[];
  datasets: ListedFile[];
  problems: string[];
  notes: string[];
  palette: string[];
  /** In a report: the number of the piece that holds each tag. */
  pieces?: Record<Kind, Record<string, number>>;
}

/** A server-sent event. Without `tags`, any may have changed. */
interface Change {
  instance: string;
  catalogue: number;
  loading: Progress;
  tags: string[] | null;
}

interface CurvesQuestion {
  tag: string;
  runs?: number[];
  groups?: number[][];
  x: string | { tag: string };
  range: Interval | null;
  logx: boolean;
  /** How many columns of pixels to reduce the curves to; null asks for every point. */
  columns: number | null;
  smooth: number;
  latest: boolean;
  band: string;
}

/** The columns of some points. Groups have `low`, `high` and `count`, and runs have `wall`. */
interface Points {
  step: Numbers;
  value: Numbers;
  x?: Numbers;
  wall?: Numbers;
  smoothed?: Numbers;
  low?: Numbers;
  high?: Numbers;
  count?: Numbers;
}

/** Curves with their points end to end. */
interface CurvesAnswer extends Points {
  /** For each curve: a run's id, or the place of a group in the question. */
  owners: Numbers;
  sizes: Numbers;
  logged: number;
  /** The points that a line must not join to the one before, as after a restart. */
  breaks: Numbers;
  /** In a report: points were left out for good, so smoothed values and means are estimates. */
  thinned?: boolean;
  error?: string;
}

/** The figures of one tag for each run that has it. */
type Figures = Record<"runs" | Statistic | "wall", Numbers>;

interface TagFigures extends Figures {
  /** Which end is better, if the tag's name says. */
  best: "min" | "max" | null;
  /** Without the points that a resume in another folder superseded, if there are any. */
  joined?: Figures;
}

interface FrameSeries {
  run: number;
  steps: Numbers;
  superseded: Numbers;
  logged: number;
}

/** One logged value that is not a scalar. Which fields it has depends on its kind. */
interface Frame {
  step: number;
  error?: string;
  reduced?: boolean;
  range: Interval | null;
  count: number;
  heights: number[];
  thresholds: number[];
  precision: number[];
  recall: number[];
  text: string;
  urls: (string | null)[];
  clips: { url: string; label: string }[];
}

interface Source {
  catalogue(question: object): Promise<Catalogue>;
  curves(question: { charts: CurvesQuestion[] }): Promise<{ charts: CurvesAnswer[] }>;
  table(question: { tags: string[] }): Promise<{ tags: TagFigures[] }>;
  steps(question: { kind: FrameKind; tag: string; runs: number[] }): Promise<{ series: FrameSeries[] }>;
  frames(question: { kind: FrameKind; tag: string; frames: number[][] }): Promise<{ frames: Frame[] }>;
  details(question: { key: string | number }): Promise<unknown>;
}
