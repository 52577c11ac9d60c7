package cardhive.farm.meter;

/** What one row costs. {@code measured} is false for a substitute. */
record Price(double fixedMs, double perByteMs, boolean measured) {
    double ms(long calls, long bytes) {
        return fixedMs * calls + perByteMs * bytes;
    }

    Price asSubstitute(double factor) {
        return new Price(fixedMs * factor, perByteMs * factor, false);
    }
}
