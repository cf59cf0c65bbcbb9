import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;

/** The pipe to Python. Numbers are big-endian; a blob is an int32 length and that many bytes. */
final class Wire {
  static final int END = 0, SPLIT = 1, RECORD = 2, ERROR = 3;
  static final DataInputStream in = new DataInputStream(new BufferedInputStream(System.in));
  static final DataOutputStream out = new DataOutputStream(
      new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16));

  static byte[] blob() throws IOException {
    return in.readNBytes(in.readInt());
  }

  static String string() throws IOException {
    return text(blob());
  }

  static String text(byte[] b) {
    return new String(b, StandardCharsets.UTF_8);
  }

  static void put(String s) throws IOException {
    byte[] b = s.getBytes(StandardCharsets.UTF_8);
    put(b, b.length);
  }

  static void put(byte[] b, int length) throws IOException {
    out.writeInt(length);
    out.write(b, 0, length);
  }

  static void record(Object key, Object value) throws IOException {
    out.write(RECORD);
    Writables.send(key);
    Writables.send(value);
  }

  static void error(Throwable e) throws IOException {
    out.write(ERROR);
    put(e.getClass().getName());
    put(Objects.toString(e.getMessage(), ""));
  }
}
