import java.io.*;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapreduce.*;
import org.apache.hadoop.mapreduce.lib.input.*;
import org.apache.hadoop.mapreduce.task.TaskAttemptContextImpl;
import org.apache.hadoop.util.ReflectionUtils;

/** Plans and reads with one of Hadoop's input formats. */
final class Formats {
  private final InputFormat<?, ?> format;
  private final Job job;
  private final TaskAttemptContext task;

  Formats(String name, byte[][] paths, JobConf conf) throws Exception {
    Class<?> found = Class.forName("org.apache.hadoop.mapreduce.lib.input." + name);
    format = (InputFormat<?, ?>) ReflectionUtils.newInstance(found, conf);
    job = Job.getInstance(conf);
    for (byte[] p : paths) FileInputFormat.addInputPaths(job, Wire.text(p));
    task = new TaskAttemptContextImpl(job.getConfiguration(), new TaskAttemptID());
  }

  void run(boolean splitsOnly) throws Exception {
    for (InputSplit split : format.getSplits(job)) {
      send(split);
      if (splitsOnly) continue;
      try (RecordReader<?, ?> reader = format.createRecordReader(split, task)) {
        reader.initialize(split, task);
        while (reader.nextKeyValue()) Wire.record(reader.getCurrentKey(), reader.getCurrentValue());
      } catch (Exception | LinkageError | InternalError | OutOfMemoryError e) {
        Wire.error(e);
      }
    }
  }

  /** Sends the nanoseconds taken and the number of splits or records. */
  void time(boolean splitsOnly) throws Exception {
    long began = System.nanoTime();
    List<InputSplit> splits = format.getSplits(job);
    long count = splitsOnly ? splits.size() : 0;
    for (InputSplit split : splitsOnly ? List.<InputSplit>of() : splits) {
      try (RecordReader<?, ?> reader = format.createRecordReader(split, task)) {
        reader.initialize(split, task);
        while (reader.nextKeyValue()) count++;
      }
    }
    Wire.record(System.nanoTime() - began, count);
  }

  private static void send(InputSplit split) throws IOException {
    Wire.out.write(Wire.SPLIT);
    if (split instanceof CombineFileSplit c) {
      Wire.out.writeInt(c.getNumPaths());
      for (int i = 0; i < c.getNumPaths(); i++) chunk(c.getPath(i), c.getOffset(i), c.getLength(i));
    } else {
      FileSplit f = (FileSplit) split;
      Wire.out.writeInt(1);
      chunk(f.getPath(), f.getStart(), f.getLength());
    }
  }

  private static void chunk(Path path, long start, long length) throws IOException {
    Wire.put(path.toUri().getPath());
    Wire.out.writeLong(start);
    Wire.out.writeLong(length);
  }
}
