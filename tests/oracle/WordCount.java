import java.io.IOException;
import java.util.StringTokenizer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.*;
import org.apache.hadoop.mapreduce.*;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

/** The classic job, run whole by Hadoop's local runner: map, combine, partition, sort, commit. */
final class WordCount {
  public static final class Words extends Mapper<Object, Text, Text, IntWritable> {
    @Override
    protected void map(Object offset, Text line, Context context)
        throws IOException, InterruptedException {
      for (StringTokenizer words = new StringTokenizer(line.toString()); words.hasMoreTokens(); ) {
        context.write(new Text(words.nextToken()), new IntWritable(1));
      }
    }
  }

  static void run(String output, byte[][] paths, Configuration conf) throws Exception {
    conf.setInt("mapreduce.client.completion.pollinterval", 20);
    conf.setInt("mapreduce.task.io.sort.mb", 16);
    Job job = Job.getInstance(conf);
    job.setMapperClass(Words.class);
    job.setCombinerClass(IntSumReducer.class);
    job.setReducerClass(IntSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
    for (byte[] p : paths) FileInputFormat.addInputPaths(job, Wire.text(p));
    FileOutputFormat.setOutputPath(job, new Path(output));
    if (!job.waitForCompletion(false)) throw new IOException("the job failed");
  }
}
