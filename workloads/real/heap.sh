#!/bin/sh
# A JVM replaces the entries of a cache that nearly fills its heap, or a third of it. In `throw`, it parses fields that
# are not numbers and catches the exception, or looks at them first. `join` adds to one string again and again.
[ "$1" = prepare ] || exec java -Xmx"$([ "$1" = cured ] && echo 400m || echo 120m)" -XX:+Use"${3:-Serial}"GC Cache "$@"
cat >Cache.java <<'JAVA'
public class Cache {
    static void refresh(byte[][] entries) {
        long random = 1;
        for (int step = 0; step < 2_500_000; step++) {
            random = random * 6364136223846793005L + 1;
            entries[(int) (random >>> 40) % entries.length] = new byte[220];
        }
    }

    static int parse(String field, boolean looksFirst) {
        if (looksFirst && !Character.isDigit(field.charAt(0))) return 0;
        try {
            return Integer.parseInt(field);
        } catch (NumberFormatException ignored) {
            return 0;
        }
    }

    static void join() {
        String all = "";
        for (int row = 0; row < 70_000; row++) all += row;
    }

    public static void main(String[] words) {
        if (words[1].equals("join")) join();
        else if (!words[1].equals("throw")) refresh(new byte[400_000][]);
        else for (int row = 0; row < 2_400_000; row++) parse(row % 2 == 0 ? "7" : "n/a", words[0].equals("cured"));
    }
}
JAVA
javac Cache.java
