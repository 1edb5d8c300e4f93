package flow;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A file of tab-separated lines that only grows, and that one process at a time writes. */
final class Table {
  private final Path file;
  private final int columns;
  private final StringBuilder unwritten = new StringBuilder();
  private long offset;

  Table(Path file, int columns) {
    this.file = file;
    this.columns = columns;
  }

  /** The whole lines that are new since the last call. The file is opened each time, which makes NFS look again. */
  List<String[]> news() throws IOException {
    List<String[]> rows = new ArrayList<>();
    try (RandomAccessFile input = new RandomAccessFile(file.toFile(), "r")) {
      byte[] bytes = new byte[(int) Math.max(0, input.length() - offset)];
      input.seek(offset);
      input.readFully(bytes);
      int start = 0;
      for (int at = 0; at < bytes.length; at++) {
        if (bytes[at] != '\n') continue;
        String[] row = new String(bytes, start, at - start, StandardCharsets.UTF_8).split("\t", -1);
        if (row.length == columns) rows.add(row);
        start = at + 1;
      }
      offset += start;
    } catch (FileNotFoundException error) {
      if (Files.exists(file) && !Files.isReadable(file)) throw error;
    }
    return rows;
  }

  void add(String line) {
    unwritten.append(line).append('\n');
  }

  void flush() throws IOException {
    if (unwritten.length() == 0) return;
    try (RandomAccessFile output = new RandomAccessFile(file.toFile(), "rw")) {
      // A master that was killed may have left half a line.
      output.seek(Math.max(0, output.length() - 1));
      if (output.length() > 0 && output.read() != '\n') unwritten.insert(0, '\n');
      output.write(unwritten.toString().getBytes(StandardCharsets.UTF_8));
    }
    unwritten.setLength(0);
  }
}
