package cardhive.subset;

import org.objectweb.asm.Type;

/** A card has boolean, byte, short, references, and arrays of those in one dimension. */
final class TypeRule implements Rule {
    private static final Type STRING = Type.getType(String.class);

    @Override
    public void check(Program program, Report report) {
        for (TypeUse use : TypeUse.allIn(program)) {
            if (use.type().getSort() == Type.ARRAY && use.type().getDimensions() > 1) {
                report.add(use.place(), use.subject() + " is a multi-dimensional array");
            } else if (isMissingOnCards(use.element())) {
                report.add(use.place(),
                        use.subject() + " has type " + Names.simple(use.type()) + ", which cards lack");
            }
        }
    }

    static boolean isMissingOnCards(Type type) {
        return switch (type.getSort()) {
            case Type.CHAR, Type.INT, Type.LONG, Type.FLOAT, Type.DOUBLE -> true;
            default -> type.equals(STRING);
        };
    }
}
