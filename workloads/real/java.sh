#!/bin/sh
# Two threads update one Hashtable, or one each; or they work under one ReentrantLock, or one each. Or one thread looks up
# keys in a large HashMap, or in a small one.
[ "$1" = prepare ] || exec java -XX:+UseSerialGC -Xms1g Maps "$@"
cat >Maps.java <<'JAVA'
import java.util.*;

public class Maps {
    public static void main(String[] words) throws Exception {
        boolean slow = words[0].equals("slow");
        if (words[1].equals("lookup")) {
            int size = slow ? 1 << 21 : 1 << 10;
            Map<Integer, Integer> map = new HashMap<>();
            for (int key = 0; key < size; key++) map.put(key, key);
            long sum = 0, random = 1;
            for (int step = 0; step < 40_000_000; step++) {
                random = random * 6364136223846793005L + 1;
                sum += map.get((int) (random >>> 40) & (size - 1));
            }
            System.out.println(sum);
            return;
        }
        Map<Integer, String> shared = new Hashtable<>();
        var sharedLock = new java.util.concurrent.locks.ReentrantLock(true);
        for (int thread = 0; thread < 2; thread++) {
            Map<Integer, String> map = slow ? shared : new Hashtable<>();
            java.math.BigInteger large = java.math.BigInteger.TEN.pow(600);
            var lock = slow ? sharedLock : new java.util.concurrent.locks.ReentrantLock(true);
            new Thread(words[1].equals("lock") ? () -> {
                for (int step = 0; step < 2000; step++) {
                    lock.lock();
                    for (int part = 0; part < 50; part++) large.toString(7);
                    lock.unlock();
                }
            } : () -> {
                for (int step = 0; step < 120_000; step++) map.compute(step & 63, (key, old) -> large.toString(7));
            }).start();
        }
    }
}
JAVA
javac Maps.java
